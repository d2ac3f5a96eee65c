"""Times programs and functions, and holds the results."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

ROOT = Path(__file__).parent.parent
COHORTLINE = (sys.executable, "-m", "pipeline_lib")


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float | None = None

    def __str__(self) -> str:
        value, unit = (self.seconds, "s") if self.seconds >= 0.1 else (1000 * self.seconds, "ms")
        time_taken = f"{value:.{0 if value >= 100 else 1 if value >= 1 else 2}f} {unit}"
        return time_taken + (f", {self.gigabytes:.1f} GB" if self.gigabytes else "")


@dataclass(frozen=True)
class Comparison:
    """`target` is the least that the peer's time over ours may be."""

    work: str
    ours: Cost
    peer: str
    theirs: Cost
    target: float | None = None

    def row(self) -> dict[str, str]:
        ratio = self.theirs.seconds / self.ours.seconds
        goal = (
            f"{_in_words(self.target)}: {'met' if ratio >= self.target else 'missed'}"
            if self.target
            else ""
        )
        return {
            "Work": self.work,
            "Cohortline": str(self.ours),
            "Beside": self.peer,
            "Its cost": str(self.theirs),
            "Ratio": _in_words(ratio),
            "Target": goal,
        }


def _in_words(ratio: float) -> str:
    return f"{ratio:.1f}x faster" if ratio >= 1 else f"{1 / ratio:.1f}x the time"


@dataclass(frozen=True)
class Timing:
    work: str
    costs: Mapping[str, Cost | None]

    def row(self) -> dict[str, str]:
        return {"Work": self.work} | {size: str(cost or "") for size, cost in self.costs.items()}


def require_agreement(agree: bool, what: str) -> None:
    if not agree:
        sys.exit(f"The answers differ, so their times mean nothing: {what}")


def run(*command: object, **environment: str) -> tuple[Cost, str]:
    """The wall time, start-up included, the peak memory of all its processes, and its output."""
    import psutil

    def watch(root: psutil.Process) -> None:
        nonlocal peak
        while not ended.wait(0.1):
            try:
                family = [root, *root.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            except psutil.Error:
                continue

    peak, ended = 0, Event()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=out, stderr=err, cwd=ROOT, env=os.environ | environment
        )
        Thread(target=watch, args=[psutil.Process(process.pid)], daemon=True).start()
        status, seconds = process.wait(), time.perf_counter() - started
        ended.set()
        out.seek(0)
        err.seek(0)
        if status:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{err.read()[-4000:]}")
        return Cost(seconds, peak / 1e9), out.read()


def cohortline(*words: object) -> tuple[Cost, str]:
    return run(*COHORTLINE, *words)


def middle(costs: list[Cost]) -> Cost:
    peak = max(cost.gigabytes or 0 for cost in costs)
    return Cost(statistics.median(cost.seconds for cost in costs), peak)


def in_turns(*contenders: Callable[[], Cost], rounds: int) -> list[Cost]:
    """Each one's median. They take turns, so that a busy spell of the machine hits them all."""
    costs = [[contender() for contender in contenders] for _ in range(rounds)]
    return [middle(list(each)) for each in zip(*costs, strict=True)]


def timed(work: Callable[[], object], repeats: int = 1) -> Cost:
    started = time.perf_counter()
    for _ in range(repeats):
        work()
    return Cost((time.perf_counter() - started) / repeats)
