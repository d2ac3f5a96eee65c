"""A matrix as a shaded table, which keeps whole names and its numbers at any width."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pipeline_lib.privacy import is_small_count

FEW = "·"


class Cell(NamedTuple):
    text: str
    shade: float  # from 0 to 1


class Heatmap(NamedTuple):
    title: str
    rows: list[tuple[str, list[Cell]]]
    columns: Sequence[str]


def heatmap(
    title: str,
    names: Sequence[str],
    values: np.ndarray,
    shades: np.ndarray,
    patients: np.ndarray,
    as_text: Callable[[float], str],
    more_columns: Sequence[str] = (),
) -> Heatmap:
    """The columns are the rows, by number. A cell that rests on 1-10 `patients` is masked."""

    def cell(at: tuple[int, int]) -> Cell:
        if is_small_count(patients[at]):
            return Cell(FEW, 0)
        return Cell(as_text(values[at]) if values[at] else "", float(shades[at]))

    columns = [*(str(at + 1) for at in range(len(names))), *more_columns]
    rows = [(name, [cell((i, j)) for j in range(len(columns))]) for i, name in enumerate(names)]
    return Heatmap(title, rows, columns)
