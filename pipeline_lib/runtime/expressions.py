"""Expressions that both engines can run, however many or few their terms are."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from pyspark.sql import Column
from pyspark.sql import functions as F

T = TypeVar("T")


def tree_reduce(combine: Callable[[T, T], T], terms: Sequence[T]) -> T:
    """As `reduce`, but Spark Connect cannot send an expression as deep as a long chain."""
    if not (half := len(terms) // 2):
        return terms[0]
    return combine(tree_reduce(combine, terms[:half]), tree_reduce(combine, terms[half:]))


def least(columns: Sequence[Column]) -> Column:
    """Spark's own needs two columns or more."""
    return F.least(*columns) if len(columns) > 1 else columns[0]


def greatest(columns: Sequence[Column]) -> Column:
    return F.greatest(*columns) if len(columns) > 1 else columns[0]


def is_not(condition: Column) -> Column:
    """True where the condition is false or, for want of a row to test, null."""
    return ~F.coalesce(condition, F.lit(False))
