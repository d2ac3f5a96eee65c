"""Joins many columns or frames into one."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def tree_reduce(combine: Callable[[T, T], T], terms: Sequence[T]) -> T:
    """As `reduce`, but Spark Connect cannot send an expression as deep as a long chain."""
    if not (half := len(terms) // 2):
        return terms[0]
    return combine(tree_reduce(combine, terms[:half]), tree_reduce(combine, terms[half:]))
