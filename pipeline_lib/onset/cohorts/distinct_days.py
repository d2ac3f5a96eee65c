"""Counts distinct days as bits in 64-bit words: one aggregation, where DISTINCT takes two."""

from operator import add

from pyspark.sql import Column
from pyspark.sql import functions as F

from pipeline_lib.runtime.expressions import tree_reduce

WORD_BITS = 6
WORD_DAYS = 1 << WORD_BITS


def word_of(day: Column) -> Column:
    return F.shiftright(F.unix_date(day), WORD_BITS)


def days_in_word(day: Column, condition: Column) -> Column:
    """An aggregate: the distinct days that meet the condition, if those all lie in one word."""
    bit = F.call_function(
        "shiftleft", F.lit(1).cast("long"), F.unix_date(day).bitwiseAND(WORD_DAYS - 1)
    )
    return F.bit_count(F.bit_or(F.when(condition, bit).otherwise(0)))


def days_within(day: Column, months: int) -> Column:
    """An aggregate: the distinct days of a group that spans no more than so many months."""
    words = -(-31 * months // WORD_DAYS)
    each = [days_in_word(day, F.pmod(word_of(day), words) == word) for word in range(words)]
    return tree_reduce(add, each)
