"""Networks that learn more than they are asked: several heads for the label, and further tasks."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class MultiTaskNetwork(nn.Module, ABC):
    """`forward` gives the logits to predict with. The further tasks' layer is `auxiliary`."""

    @abstractmethod
    def heads(self, *batch: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each head's logits for the label, and the log odds of each further task."""

    def penalty(self) -> Tensor | float:
        """Is added to the sum of the examples' losses, and so counts for less among many."""
        return 0


def auxiliary_loss(log_odds: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """The sum over the tasks. A negative label is none."""
    losses = nn.functional.binary_cross_entropy_with_logits(
        log_odds, (labels > 0).to(log_odds.dtype), reduction="none"
    )
    return ((losses * (labels >= 0)).sum(dim=1) * weights).sum() / weights.sum()
