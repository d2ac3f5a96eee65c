"""Training progress: a bar in the terminal, and curves in MLflow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tqdm import tqdm

from pipeline_lib.tracking.tracker import Tracker

T = TypeVar("T")


@dataclass
class RunMonitor:
    tracker: Tracker
    run_id: str
    title: str
    curve: str  # the prefix of its metrics in MLflow
    latest: str = ""

    def track(self, steps: Sequence[T], label: str) -> Iterable[T]:
        # disable=None: no bar where standard error is a log file.
        return tqdm(
            steps, f"  {self.title}, {label}", leave=False, disable=None, postfix=self.latest
        )

    def record(self, step: int, **metrics: float) -> None:
        self.latest = ", ".join(f"{name} {value:.4f}" for name, value in metrics.items())
        self.tracker.log_metrics(self.run_id, {self.curve: metrics}, step)
