"""Training progress: a bar in the terminal, and curves in MLflow."""

import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import TypeVar

from tqdm import tqdm

from pipeline_lib.runtime.storage import AnyPath, write
from pipeline_lib.tracking.tracker import Tracker

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass
class RunMonitor:
    tracker: Tracker
    run_id: str
    title: str
    prefix: str = "curves"  # of its metrics in MLflow
    checkpoint: AnyPath | None = None
    curves: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    abandoned: bool = False  # set from another thread, when a fold beside this one has failed

    def within(self, part: str) -> "RunMonitor":
        prefix = f"{self.prefix}/{part.replace(' ', '')}"
        return RunMonitor(self.tracker, self.run_id, f"{self.title}, {part}", prefix)

    def for_fold(self, fold: int, folds: int) -> "RunMonitor":
        return self.within(f"fold {fold + 1}") if folds > 1 else self

    def track(self, steps: Sequence[T], label: str) -> Iterable[T]:
        latest = self.curves[-1][1] if self.curves else {}
        postfix = ", ".join(f"{name} {value:.4f}" for name, value in latest.items())
        # disable=None: no bar where standard error is a log file.
        for step in tqdm(
            steps, f"  {self.title}, {label}", leave=False, disable=None, postfix=postfix
        ):
            if self.abandoned:
                raise CancelledError
            yield step

    def record(self, step: int, **metrics: float) -> None:
        self.curves.append((step, metrics))
        self.tracker.log_metrics(self.run_id, {self.prefix: metrics}, step)

    def save_checkpoint(self, checkpoint: Callable[[], bytes]) -> None:
        if self.checkpoint:
            write(self.checkpoint, checkpoint())

    def load_checkpoint(self) -> bytes | None:
        if not self.checkpoint or not self.checkpoint.is_file():
            return None
        log.info("  %s: resuming from its checkpoint", self.title)
        return self.checkpoint.read_bytes()
