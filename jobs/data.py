"""For spark-submit: builds or scores one population, or runs the gate."""

from pipeline_lib.commands.tasks import data_task

if __name__ == "__main__":
    data_task()
