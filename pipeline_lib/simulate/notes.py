"""Simulated paediatric notes in Chinese, in sections."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.simulate.catalogue import read_yaml

BY_CHANCE = 0.025  # of a finding that has nothing to do with the diagnosis
DENIED = 0.12  # that an absent symptom is written down as absent
MISLABELLED = 0.03


def dictionary_terms() -> list[str]:
    book = read_yaml("paediatrics.yaml")
    formal = [wordings[0] for part in ("symptoms", "signs") for wordings in book[part].values()]
    return sorted({term.removeprefix("可闻及") for term in formal})


def _join(*parts: str | pa.Array, joint: str = "") -> pa.Array:
    """Null parts are skipped."""
    marked = [p if isinstance(p, str) else pc.binary_join_element_wise(p, "", joint) for p in parts]
    joined = pc.binary_join_element_wise(*marked, "", null_handling="replace")
    return pc.utf8_rtrim(joined, joint) if joint else joined


def simulate_notes(size: int, clinic: str, colloquial: float, rng: np.random.Generator) -> pa.Table:
    """`colloquial` is the share of findings in everyday words, which differs between clinics."""
    book = read_yaml("paediatrics.yaml")

    def of_each_diagnosis(key: str, default: float = BY_CHANCE) -> np.ndarray:
        return np.array([float(one.get(key, default)) for one in book["diagnoses"].values()])

    def pick(choices: Sequence[str]) -> pa.Array:
        return pa.array(choices).take(rng.integers(len(choices), size=size))

    def number(values: np.ndarray) -> pa.Array:
        return pa.array(values).cast("str")

    def findings(part: str) -> tuple[np.ndarray, list[pa.Array]]:
        """Who has each finding, and how their note would word it."""
        present = [rng.random(size) < of_each_diagnosis(name)[truth] for name in book[part]]
        words = [
            pa.array(wordings).take((rng.random(size) < colloquial).astype(int))
            for wordings in book[part].values()
        ]
        return np.array(present), words

    def listed(present: np.ndarray, words: list[pa.Array], lead: str, otherwise: str) -> pa.Array:
        shown = [pc.if_else(has, word, None) for has, word in zip(present, words, strict=True)]
        return pc.if_else(present.any(axis=0), _join(lead, _join(*shown, joint="、")), otherwise)

    truth = rng.choice(len(book["diagnoses"]), size, p=of_each_diagnosis("share"))
    labels = np.where(rng.random(size) < MISLABELLED, rng.permutation(truth), truth)
    has, symptoms = findings("symptoms")
    leading = has & (has.cumsum(axis=0) <= 2)
    denied = ~has & (rng.random(has.shape) < DENIED)
    days = number(1 + rng.geometric(0.3, size))
    feverish = has[list(book["symptoms"]).index("fever")]
    temperature = number(
        (rng.normal(36.6, 0.2, size) + feverish * rng.uniform(1, 3, size)).round(1)
    )
    age = rng.gamma(3, of_each_diagnosis("age")[truth] / 3).clip(1, 14).astype(int)
    prefix = f"sim-{clinic}-"
    return pa.table(
        {
            "id": _join(prefix, number(np.arange(size))),
            "patient": _join(prefix, "child", number(rng.integers(2 * size + 1, size=size))),
            "date": np.datetime64("2017-01-01") + rng.integers(730, size=size).astype("m8[D]"),
            "age": _join(number(age), "岁"),
            "sex": pick(["男", "女"]),
            "chief_complaint": _join(listed(leading, symptoms, "", "不适"), days, "天"),
            "present_history": _join(
                "患儿",
                days,
                "天前",
                pick(["无明显诱因", "受凉后", "外出游玩后", ""]),
                listed(has, symptoms, "出现", "出现不适"),
                listed(denied, symptoms, "，无", ""),
                "。",
                pick(["未予处理。", "自行服药后未见好转。", "曾在外院就诊，效果欠佳。"]),
                pick(["精神尚可", "精神稍差"]),
                pick(["，睡眠可。", "，睡眠欠安。"]),
            ),
            "past_history": _join(listed(*findings("history"), "", "既往体健"), "。"),
            "examination": _join(
                "体温",
                temperature,
                "℃，神志清，",
                listed(*findings("signs"), "", "未见明显异常"),
                "。",
            ),
            "label": pa.array(list(book["diagnoses"])).take(labels),
        }
    )
