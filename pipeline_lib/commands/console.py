"""How every entry point logs, and how it ends."""

import atexit
import gc
import logging
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline_lib.errors import InputError

FAILED, BAD_INPUT = 1, 2
_BAD_PATHS = (
    FileNotFoundError,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)
_SERVICES = {
    **dict.fromkeys(["mlflow", "sqlalchemy", "sqlite3"], "MLflow"),
    **dict.fromkeys(["boto3", "botocore"], "S3"),
    **dict.fromkeys(["py4j", "pyspark"], "The engine"),
}
# By the names of their classes, so that no library has to be imported to tell.
_TRANSIENT = re.compile("Connection.*Error|Timeout|RetryError|NetworkError|RetriesExceeded")


def _outage(error: Exception) -> str | None:
    """What to say of a failure that is neither the user's input nor a fault in our code."""
    again = "Nothing was half written, and running this again goes on from here."
    if re.search("No space left|disk is full|quota exceeded|File too large", str(error)):
        return f"The disk is full. Free some space, as `cohortline clean` does. {again}"
    cause = str(error).strip().partition("\n")[0][:400]
    service = "S3" if "AWS Error" in cause else _SERVICES.get(type(error).__module__.split(".")[0])
    if not service:
        return cause if isinstance(error, OSError) else None
    advice = f"It may be down or busy. {again} " if _is_transient(error) else ""
    return f"{service} failed: {cause}\n{advice}COHORTLINE_DEBUG=1 shows more."


def _is_transient(error: BaseException | None) -> bool:
    """Whether a connection failed or a wait ran out. Any other fault would only happen again."""
    while error:
        if any(_TRANSIENT.search(kind.__name__) for kind in type(error).__mro__):
            return True
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            return True
        error = error.__cause__ or error.__context__
    return False


@contextmanager
def console() -> Iterator[None]:
    """Progress goes to standard error. Bad input ends in one message, with no traceback."""
    log, handler = logging.getLogger("pipeline_lib"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(handler)
    # Imports make millions of objects that live on, which the collector would keep visiting.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # As an exception, so that the run is marked killed and drafts are removed.
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        yield
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except Exception as error:
        if os.environ.get("COHORTLINE_DEBUG") or not (message := _outage(error)):
            raise
        print(f"error: {message}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, _BAD_PATHS) else FAILED)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, previous)
        log.removeHandler(handler)
