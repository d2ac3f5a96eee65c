"""`build` beside ACES, PyHealth, DuckDB and plain Spark SQL.

All answer one question that each of them can state: the default prospective cohort on 1 April 2017,
with onset at the first outcome code, and without enrolment periods.
"""

import sys
from collections.abc import Iterator
from datetime import date
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.bench import Bench, coded
from benchmarks.formats import numbers, write_meds, write_shuffled
from benchmarks.measure import ROOT, Comparison, Cost, in_turns, require_agreement, run
from pipeline_lib.kinds.studies import load_study

PATIENTS = 240_000  # who have 25 M events
INDEX = date(2017, 4, 1)
CONDITIONS = ["heart_failure", "kidney_failure", "type_2_diabetes", "copd"]
PEERS = ROOT / "benchmarks/peers"
# The peers make no other table.
COUNTS_ONLY = {"features": {"leave_out": ["settings", "values", "history"]}, "models": "logistic"}


class Question:
    def __init__(
        self,
        bench: Bench,
        condition: str = CONDITIONS[0],
        times: int = 1,
        every_table: bool = False,
    ) -> None:
        self.bench, self.condition = bench, condition
        self.data = bench.simulated(times * bench.sized(PATIENTS)) / "p1"
        self.study = bench.study(
            f"{condition}_{times}" + "_all" * every_table,
            kind="onset",
            populations={"p": coded(self.data, enrolment=False)},
            outcome={"codes": condition, "confirm": {"encounters": 1}},
            design={"dates": [INDEX]},
            **({} if every_table else COUNTS_ONLY),
        )

    def outcome(self, joint: str) -> str:
        """A regular expression for a system and its undotted code."""
        codes = load_study(self.study).outcome.codes
        return "^({})$".format(
            "|".join(
                f"{system}{joint}({'|'.join(codes[system]).replace('*', '.*')})"
                for system in ("ICD9CM", "ICD10CM")
            )
        )

    def build(self, *options: object) -> Cost:
        return self.bench.cold("build", self.study, *options)[0]

    def table(self, name: str) -> pa.Table:
        return pq.read_table(self.bench.call("build", self.study)[1][self.study.stem]["p"][name])

    def aces(self) -> Cost:
        """Making the MEDS files is not counted."""
        # ACES cannot name a date, only an event.
        meds = self.bench.made(
            self.data.with_name("aces"), partial(write_meds, self.data, index=INDEX)
        )
        task = (PEERS / "aces.yaml").read_text().replace("OUTCOME", self.outcome("//"))
        return run_aces(self.bench, self.condition, task, meds)

    def require_same_as_aces(self) -> None:
        theirs = pq.read_table(self.bench.folder / f"aces-{self.condition}/task")
        cohort = self.table("cohort")
        ours = {
            "subject_id": numbers(cohort["patient_id"]),
            "boolean_value": cohort["label"].cast("bool"),
        }
        require_same_rows(pa.table(ours), theirs, f"ACES's cohort for {self.condition}")


def run_aces(bench: Bench, name: str, task: str, meds: Path) -> Cost:
    """Over shards, which is its quickest way."""
    out = bench.empty(f"aces-{name}")
    (out / "task.yaml").write_text(task)
    shards = ",".join(file.stem for file in sorted((meds / "data").iterdir()))
    return run(
        bench.peer("aces") / "aces-cli",
        *["--multirun", "data=sharded", "data.standard=meds", f"data.root={meds / 'data'}"],
        *[f"data.shard={shards}", f"cohort_dir={out}", "cohort_name=task"],
    )[0]


def require_same_rows(ours: pa.Table, theirs: pa.Table, what: str) -> None:
    order = [(name, "ascending") for name in ours.column_names]
    theirs = theirs.select(ours.column_names).cast(ours.schema)
    require_agreement(len(ours) > 0 and ours.sort_by(order).equals(theirs.sort_by(order)), what)


def aces(bench: Bench) -> Iterator[Comparison]:
    first, *others = questions = [Question(bench, condition) for condition in CONDITIONS]
    whole = Question(bench, every_table=True).build
    ours, with_all, theirs = in_turns(first.build, whole, first.aces, rounds=bench.rounds)
    first.require_same_as_aces()
    yield Comparison("Cold `build`: cohort and counts", ours, "ACES, cohort only", theirs, 4)
    yield Comparison(
        "The same, with history and auxiliary labels", with_all, "ACES, cohort only", theirs, 4
    )

    costs = [theirs, *(question.aces() for question in others)]
    theirs = Cost(sum(cost.seconds for cost in costs), max(cost.gigabytes for cost in costs))
    [ours] = in_turns(lambda: first.build(*(q.study for q in others)), rounds=bench.rounds)
    for question in questions:
        question.require_same_as_aces()
    yield Comparison("Four conditions in one `build`", ours, "Four ACES runs", theirs, 4)


def pyhealth(bench: Bench) -> Iterator[Comparison]:
    question, cache = Question(bench), bench.empty("pyhealth")
    task = [bench.peer("pyhealth") / "python", PEERS / "pyhealth_task.py", question.data, cache]
    theirs, _ = run(*task, question.outcome(":"), HF_HUB_OFFLINE="1")
    [ours] = in_turns(question.build, rounds=bench.rounds)

    run(*task, question.outcome(":"), cache / "answer.parquet", HF_HUB_OFFLINE="1")
    days = question.table("counts").group_by("patient_id").aggregate([("count", "sum")])
    answer = question.table("cohort").select(["patient_id", "label"]).join(days, "patient_id")
    require_same_rows(
        answer.rename_columns({"count_sum": "days"}),
        pq.read_table(cache / "answer.parquet"),
        "PyHealth's samples",
    )
    yield Comparison("Cold `build`: cohort and counts", ours, "PyHealth, load and task", theirs, 20)


def tenfold(bench: Bench) -> Iterator[Comparison]:
    small, large = Question(bench), Question(bench, times=10)
    ours, tenth = in_turns(large.build, small.build, rounds=bench.rounds)
    yield Comparison("Ten times the patients", ours, "Our own `build`", tenth, 1 / 11)


def shuffled(bench: Bench) -> Iterator[Comparison]:
    def build(times: int, design: dict) -> Cost:
        data = bench.simulated(times * bench.sized(PATIENTS))
        folder = bench.made(data / "shuffled", partial(write_shuffled, data / "p1"))
        population = {table: folder / f"{table}.parquet" for table in ("patients", "events")}
        populations = {"p": {"role": "development"} | population}
        settings = {"outcome": {"codes": CONDITIONS[0]}, "design": design} | COUNTS_ONLY
        study = bench.study("shuffled", kind="onset", populations=populations, **settings)
        return bench.cold("build", study)[0]

    designs = {"": {"dates": [INDEX]}, ", case-control": {"type": "case_control"}}
    for name, design in designs.items():
        work = f"Ten times the patients, rows shuffled{name}"
        yield Comparison(work, build(10, design), "Our own `build`", build(1, design), 1 / 11)


def _beside_sql(question: Question, script: str, *options: str) -> list[Cost]:
    out = question.bench.folder / script

    def plain() -> Cost:
        question.bench.empty(script)
        words = PEERS / f"{script}.py", question.data, out, question.outcome(":")
        return run(sys.executable, *words)[0]

    costs = in_turns(lambda: question.build(*options), plain, rounds=question.bench.rounds)
    for name, columns in {"cohort": ["label"], "counts": ["slice", "code", "count"]}.items():
        ours = question.table(name).select(["patient_id", *columns])
        require_same_rows(ours, pq.read_table(out / name), f"the {name} of {script}.py")
    return costs


def duckdb(bench: Bench) -> Iterator[Comparison]:
    ours, theirs = _beside_sql(Question(bench), "duckdb_sql")
    yield Comparison("Cold `build`: cohort and counts", ours, "A tuned DuckDB query", theirs, 2 / 3)


def spark(bench: Bench) -> Iterator[Comparison]:
    ours, theirs = _beside_sql(Question(bench), "spark_sql", "--engine", "spark")
    yield Comparison("`build --engine spark`", ours, "A plain Spark SQL query", theirs, 1)
