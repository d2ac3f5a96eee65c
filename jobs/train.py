"""The steps that need no Spark: training, and those before and after it."""

from pipeline_lib.commands.tasks import training_task

if __name__ == "__main__":
    training_task()
