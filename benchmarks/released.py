"""Default retrains and their models beside those of the last release, on the same files."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.bench import RELEASED, Bench
from benchmarks.cohorts import PEERS
from benchmarks.commands import NOTES, PATIENTS, notes_study, onset_study
from benchmarks.measure import Comparison, Cost, in_turns, run

THREADS = 8


def _retrains(bench: Bench, study: Path, what: str, metric: str) -> Iterator[Comparison]:
    """The models differ, so each one's figure on the external population stands by its time."""
    (ours, new), (theirs, old) = (one.cold("run", study) for one in (bench, bench.released()))
    figures = [f"{one['metrics'][one['best']]['other'][metric]:.3f}" for one in (new, old)]
    work = f"Cold `run`, {what}: {metric} {figures[0]}"
    yield Comparison(work, ours, f"{RELEASED}: {figures[1]}", theirs, 2)
    work = "The same, with nothing changed"
    yield _beside(bench, work, lambda one: one.call("run", study)[0], 3, bench.rounds)


def _beside(
    bench: Bench, work: str, cost_of: Callable[[Bench], Cost], target: float, rounds: int = 1
) -> Comparison:
    released = bench.released()
    ours, theirs = in_turns(lambda: cost_of(bench), lambda: cost_of(released), rounds=rounds)
    return Comparison(work, ours, RELEASED, theirs, target)


def onset(bench: Bench) -> Iterator[Comparison]:
    def served(one: Bench) -> Cost:
        python, threads = sys.executable, THREADS
        if one is not bench:  # the release fails if it is called from several threads
            python, threads = str(bench.peer(RELEASED) / "python"), 1
        [model] = one.workspace.glob("mlartifacts/**/MLmodel")
        return Cost(float(run(python, PEERS / "served.py", model.parent, threads)[1]))

    study = onset_study(bench, PATIENTS[1])
    yield from _retrains(bench, study, f"{bench.sized(PATIENTS[1]):,} patients", "auroc")
    yield _beside(bench, f"One patient through the served model, from {THREADS} threads", served, 4)


def notes(bench: Bench) -> Iterator[Comparison]:
    def reasons(one: Bench) -> Cost:
        out = bench.folder / "scores.parquet"
        words = ["score", study, "--population", "other", "--model", 1, "--out", out]
        return Cost(one.call(*words, "--reasons", 3)[0].seconds / pq.read_metadata(out).num_rows)

    study = notes_study(bench, NOTES[1])
    yield from _retrains(bench, study, f"{bench.sized(NOTES[1]):,} notes", "accuracy")
    yield _beside(bench, "Notes `score --reasons 3`, for a record", reasons, 5)
