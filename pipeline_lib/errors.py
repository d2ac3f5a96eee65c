"""The one error that users are meant to see."""

# An attribute of any error that has ended an MLflow run: the address of that run.
FAILED_AT = "mlflow_address"


class InputError(Exception):
    """Something the user can fix. The message names the file, the place and the remedy."""


class RowError(InputError):
    """Its message begins with a row or a line, and follows the name of the file."""


class Refusal(InputError):
    """The records would give wrong figures. The message is of no patient, and may go to MLflow."""
