"""Cohortline: clinical prediction from coded records and Chinese notes."""

import os
import warnings

__version__ = "0.3.0"

# MLflow reads these on import, so they are set before any module of ours can import it.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "true")
os.environ.setdefault("DO_NOT_TRACK", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

# Tables cross to Spark as Arrow, and never as pandas.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
# Its successor, `alpha`, is in no scikit-learn for Python 3.11.
warnings.filterwarnings("ignore", "'C' was deprecated", FutureWarning, "sklearn")
