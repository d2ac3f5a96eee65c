"""Metrics of diagnoses: one for each record, or several."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pipeline_lib.evaluation.abstention import least_confidences
from pipeline_lib.evaluation.metrics import TINY, Scores
from pipeline_lib.training.label_sets import given, indicators


class Answers(NamedTuple):
    """Each label that a record was given."""

    rows: np.ndarray
    confidence: np.ndarray
    is_right: np.ndarray


class LabelScores(Scores):
    """Averages are over the labels that occur. A label that training never saw counts as missed."""

    def chance(self) -> tuple[str, float]:
        return "accuracy", float(self._truth.sum(axis=0).max()) / max(len(self.labels), 1)

    @cached_property
    def ranking(self) -> np.ndarray:
        return np.argsort(-self.probabilities, axis=1, kind="stable")[:, :3]

    @cached_property
    def _in_top_3(self) -> np.ndarray:
        return (self.ranking == self.labels[:, None]).any(axis=1)

    @cached_property
    def _truth(self) -> sparse.csr_array:
        size = max(self.probabilities.shape[1], self.labels.max(initial=0) + 1)
        return indicators(self.labels, size)

    @cached_property
    def _guessed(self) -> sparse.csr_array:
        return indicators(self.ranking[:, 0], self._truth.shape[1])

    @cached_property
    def _hits(self) -> sparse.csr_array:
        return self._truth * self._guessed

    @cached_property
    def answers(self) -> Answers:
        rows, labels = self._guessed.nonzero()
        is_right = np.atleast_2d(labels == self.labels[rows].T).any(axis=0)
        return Answers(rows, self.probabilities[rows, labels], is_right)

    def thresholds(self) -> dict[str, Any]:
        return {"least_confidences": least_confidences(*self.answers[1:])}

    def _counts(self, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each label: the records that have it, that were given it, and both."""
        return tuple(weights @ one for one in (self._truth, self._guessed, self._hits))

    def by_class(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        return _ratios(*self._counts(weights))

    def weighted(self, weights: np.ndarray) -> Mapping[str, float]:
        averages = _averages(self.by_class(weights))
        return {
            "accuracy": averages["weighted_recall"],
            **averages,
            "top3_accuracy": weights @ self._in_top_3 / weights.sum(),
        }


class LabelSetScores(LabelScores):
    def chance(self) -> tuple[str, float]:
        """That of giving every record the same labels, as many of the commonest as is best."""
        counts = np.sort(self._truth.sum(axis=0))[::-1]
        guesses = len(self.labels) * np.arange(1, len(counts) + 1)
        return "micro_f1", float((2 * counts.cumsum() / (guesses + counts.sum()).clip(1)).max())

    @cached_property
    def _guessed(self) -> sparse.csr_array:
        guessed = sparse.csr_array(given(self.probabilities), dtype=np.float32)
        guessed.resize(self._truth.shape)
        return guessed

    @cached_property
    def _is_exact(self) -> np.ndarray:
        return abs(self._truth - self._guessed).sum(axis=1) == 0

    def _log_loss(self) -> float:
        """Summed over the labels that the model has."""
        truth = self._truth[:, : self.probabilities.shape[1]].toarray()
        chances = np.where(truth, self.probabilities, 1 - self.probabilities)
        return -np.log(chances.clip(TINY)).sum(axis=1) @ self.weights / self.weights.sum()

    def weighted(self, weights: np.ndarray) -> Mapping[str, float]:
        counts = self._counts(weights)
        pooled = _ratios(*map(np.sum, counts))
        has_labels = pooled.pop("support") > 0
        return {
            **{f"micro_{name}": value if has_labels else np.nan for name, value in pooled.items()},
            **_averages(_ratios(*counts)),
            "exact_match": weights @ self._is_exact / weights.sum(),
        }


def _averages(by_class: dict[str, np.ndarray]) -> dict[str, float]:
    support = by_class["support"]
    schemes = {"macro": (support > 0) / np.sum(support > 0), "weighted": support / support.sum()}
    return {
        f"{scheme}_{name}": by_class[name] @ shares
        for scheme, shares in schemes.items()
        for name in ("precision", "recall", "f1")
    }


def _ratios(support: Any, guessed: Any, hits: Any) -> dict[str, Any]:
    return {
        "support": support,
        "precision": hits / guessed.clip(TINY),
        "recall": hits / support.clip(TINY),
        "f1": 2 * hits / (support + guessed).clip(TINY),
    }
