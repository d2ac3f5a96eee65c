"""The one error that users are meant to see."""


class InputError(Exception):
    """Something the user can fix. The message names the file, the place and the remedy."""


class RowError(InputError):
    """Its message begins with a row or a line, and follows the name of the file."""
