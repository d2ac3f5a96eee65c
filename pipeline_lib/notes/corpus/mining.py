"""Finds terms: strings that are frequent, hold together, and have varied neighbours."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

LONGEST = 9
# A clause is copied for each string in it, so one without punctuation is cut after so many.
LONGEST_CLAUSE = 100
_HAN = "\u4e00-\u9fd5"
# A term does not begin or end with a particle, a pronoun or a number. Model-labelled.
_NO_EDGE = (
    "的了吗呢吧啊呀嘛哦么是在和或与及就都也还又再很太更最"
    "不没有无这那哪我你您他她它们个些一两几会要给把被让吃用"
)


def _occurrences(notes: DataFrame) -> DataFrame:
    """Every string of Chinese characters, with its neighbours. At a clause's end they are ''."""
    clause, start, size = F.col("clause"), F.col("start"), F.col("size")
    text = F.regexp_replace("text", f"([{_HAN}]{{{LONGEST_CLAUSE}}})", "$1 ")
    room = F.least(F.lit(LONGEST), F.length(clause) - start + 1)
    return (
        notes.select("patient", F.explode(F.split(text, f"[^{_HAN}]+")).alias("clause"))
        .where(clause != "")
        .withColumn("start", F.explode(F.sequence(F.lit(1), F.length(clause))))
        .withColumn("size", F.explode(F.sequence(F.lit(1), room)))
        .select(
            "patient",
            clause.substr(start, size).alias("term"),
            F.when(start > 1, clause.substr(start - 1, F.lit(1))).otherwise("").alias("left"),
            clause.substr(start + size, F.lit(1)).alias("right"),
        )
    )


def _entropy(occurrences: DataFrame, side: str) -> DataFrame:
    """Of the neighbours on one side. Each end of a clause counts as a neighbour of its own."""
    count = F.col("count")
    repeats = F.when(F.col(side) == "", 0.0).otherwise(count * F.log(count))
    entropy = F.log(F.sum(count)) - F.sum(repeats) / F.sum(count)
    return occurrences.groupBy("term", side).count().groupBy("term").agg(entropy.alias(side))


def frequent_strings(notes: DataFrame, min_patients: int) -> DataFrame:
    """`notes` has `patient` and `text`. A name is written of one patient, and so stays out."""
    return (
        _occurrences(notes)
        .groupBy("term", "patient")
        .count()
        .groupBy("term")
        .agg(F.sum("count").alias("count"), F.count("*").alias("patients"))
        .where(F.col("patients") >= min_patients)
        .select("term", "count", "patients")
    )


def _rounded(value: Column) -> Column:
    # The engines sum in different orders, and must still agree on which side of a limit this is.
    return F.round(value, 3)


def scored_terms(notes: DataFrame, frequent: DataFrame) -> DataFrame:
    """Cohesion is the pointwise mutual information at a term's weakest joint, in nats."""
    term, size = F.col("term"), F.length("term")
    edge = f"^[{_NO_EDGE}]|[{_NO_EDGE}]$"
    candidates = frequent.where((size > 1) & ~term.rlike(edge))
    total = frequent.where(size == 1).agg(F.sum("count").alias("total"))
    heads, tails = (
        frequent.select(term.alias(part), F.col("count").alias(f"{part}s"))
        for part in ("head", "tail")
    )
    joint = F.col("joint")
    information = F.log("count") + F.log("total") - F.log("heads") - F.log("tails")
    cohesion = (
        candidates.withColumn("joint", F.explode(F.sequence(F.lit(1), size - 1)))
        .withColumns({"head": term.substr(F.lit(1), joint), "tail": term.substr(joint + 1, size)})
        .join(heads, "head", "inner")
        .join(tails, "tail", "inner")
        .crossJoin(total)
        .groupBy("term", "count", "patients")
        .agg(_rounded(F.min(information)).alias("cohesion"))
    )
    occurrences = _occurrences(notes).join(candidates.select("term"), "term", "left_semi")
    return (
        cohesion.join(_entropy(occurrences, "left"), "term", "inner")
        .join(_entropy(occurrences, "right"), "term", "inner")
        .withColumn("entropy", _rounded(F.least("left", "right")))
        .select("term", "count", "patients", "cohesion", "entropy")
    )
