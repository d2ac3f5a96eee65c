"""The steps of a retrain that need no Spark: start, prepare, train, evaluate and register."""

from pipeline_lib.workflow.tasks import training_task

if __name__ == "__main__":
    training_task()
