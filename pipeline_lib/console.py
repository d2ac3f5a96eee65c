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


def _outage(error: Exception) -> str | None:
    """What to say of a failure that is neither the user's input nor a fault in our code."""
    advice = "Nothing was half written. Run this again to go on; COHORTLINE_DEBUG=1 shows more."
    if re.search("No space left|disk is full|quota exceeded|File too large", str(error)):
        return f"The disk is full. Free some space, as `cohortline clean` does. {advice}"
    cause = str(error).strip().partition("\n")[0][:400]
    if (
        service := "S3"
        if "AWS Error" in cause
        else _SERVICES.get(type(error).__module__.split(".")[0])
    ):
        return f"{service} failed: {cause}\n{advice}"
    return cause if isinstance(error, OSError) else None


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
