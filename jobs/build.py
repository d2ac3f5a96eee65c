"""For spark-submit: the data stages of one population."""

from pipeline_lib.workflow.tasks import build_task

if __name__ == "__main__":
    build_task()
