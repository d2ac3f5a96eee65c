"""What a model tells of its training, and where it keeps checkpoints."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar

T = TypeVar("T")


class Monitor(Protocol):
    def track(self, steps: Sequence[T], label: str) -> Iterable[T]:
        """Yields the steps, showing progress."""

    def record(self, step: int, **metrics: float) -> None:
        """Notes a point of the training curves."""

    def save_checkpoint(self, checkpoint: Callable[[], bytes]) -> None:
        """Is offered the state after each epoch."""

    def load_checkpoint(self) -> bytes | None:
        """The state to resume from."""
