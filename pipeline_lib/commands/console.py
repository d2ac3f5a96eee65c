"""How every entry point logs, and how it ends."""

import atexit
import errno
import gc
import logging
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline_lib.errors import InputError

FAILED, BAD_INPUT, ALERT = 1, 2, 3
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


def is_bad_input(error: Exception) -> bool:
    return isinstance(error, (InputError, *_BAD_PATHS))


def cause_of(error: Exception) -> str | None:
    """What to tell the user. None for a fault in our code."""
    return str(error) if isinstance(error, InputError) else _outage(error)


def _outage(error: Exception) -> str | None:
    """What to say of a failure that is neither the user's input nor a fault in our code."""
    again = "Nothing was half written, and running this again goes on from here."
    if any(map(_is_full_disk, _causes(error))):
        return f"The disk is full. Free some space, as `cohortline clean` does. {again}"
    cause = str(error).strip().partition("\n")[0][:400]
    if not (service := _SERVICES.get(type(error).__module__.split(".")[0])):
        return cause if isinstance(error, OSError) else None
    advice = f"It may be down or busy. {again} " if any(map(_is_transient, _causes(error))) else ""
    return f"{service} failed: {cause}\n{advice}COHORTLINE_DEBUG=1 shows more."


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _is_full_disk(error: BaseException) -> bool:
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return full or getattr(error, "sqlite_errorname", None) == "SQLITE_FULL"


def _is_transient(error: BaseException) -> bool:
    """Whether a connection failed or a wait ran out. Any other fault would only happen again."""
    is_busy = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
    return is_busy or any(_TRANSIENT.search(kind.__name__) for kind in type(error).__mro__)


def _skip_last_collection() -> None:
    # Torch's optimisers import Triton, which prints whatever was not collected as a leak.
    if "triton" not in sys.modules:
        gc.freeze()


@contextmanager
def console() -> Iterator[None]:
    """Progress goes to standard error. Bad input ends in one message, with no traceback."""
    log, handler = logging.getLogger("pipeline_lib"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(handler)
    # Imports make millions of objects that live on, which the collector would keep visiting.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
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
        sys.exit(BAD_INPUT if is_bad_input(error) else FAILED)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, previous)
        log.removeHandler(handler)
