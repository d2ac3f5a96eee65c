"""Joins many columns or frames into one."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def in_halves(combine: Callable[[T, T], T], terms: Sequence[T]) -> T:
    """As `reduce`, but Spark Connect cannot send an expression as deep as a long chain."""
    if not (half := len(terms) // 2):
        return terms[0]
    return combine(in_halves(combine, terms[:half]), in_halves(combine, terms[half:]))
