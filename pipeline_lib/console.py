"""How every entry point logs, and how it ends."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline_lib.errors import InputError

BAD_INPUT = 2


@contextmanager
def console() -> Iterator[None]:
    """Progress goes to standard error. Bad input ends in one message, with no traceback."""
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    log, handler = logging.getLogger("pipeline_lib"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(handler)
    # As an exception, so that the run is marked killed and drafts are removed.
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        yield
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT if error.filename else 1)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, previous)
        log.removeHandler(handler)
