"""Questions after a hospital stay beside ACES, on simulated patients and on the MIMIC-IV demo.

ACES has no notion of coverage or enrolment, so the studies declare their records complete.
It gets times as whole days, which is how Cohortline counts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.bench import Bench
from benchmarks.cohorts import COUNTS_ONLY, PATIENTS, PEERS, require_same_rows, run_aces
from benchmarks.formats import numbers, write_meds
from benchmarks.measure import ROOT, Comparison, in_turns

MIMIC = ROOT / "data/public/coded/meds_mimic"
STAY = {"setting": "inpatient"}
FAILING_HEART = STAY | {"codes": {"ICD9CM": ["428*"], "ICD10CM": ["I50*"]}}


@dataclass(frozen=True)
class Question:
    name: str
    days: int
    after: dict[str, Any]
    outcome: Any
    aces_stay: str
    aces_outcome: str

    def settings(self, population: dict[str, Any]) -> dict[str, Any]:
        return {
            "kind": "onset",
            "populations": {"p": {"role": "development"} | population},
            "design": {"after": self.after},
            "outcome": self.outcome,
            "windows": {"prediction_days": self.days, "buffer_days": 0},
            "eligibility": {"min_encounters": 1, "min_age": 0, "max_age": 120},
        }


def questions(admission: dict[str, Any]) -> list[Question]:
    again, discharge = admission | {"repeats": True}, "^HOSPITAL_DISCHARGE"
    diagnosed = "^DIAGNOSIS//ICD//(9//428|10//I50)"
    return [
        Question(
            "Readmission in heart failure", 30, FAILING_HEART, again, diagnosed, "^HOSPITAL_AD"
        ),
        Question("Death within a year of a stay", 365, STAY, "death", discharge, "^MEDS_DEATH"),
    ]


def write_stays(data: Path, folder: Path) -> None:
    """Simulated stays as MIMIC's export has them: the diagnoses lie at the discharge."""
    write_meds(data, folder)
    for file in (folder / "data").iterdir():
        stays = pd.read_parquet(data / "hospital" / file.name).query("setting == 'inpatient'")
        version = stays["system"].str.extract(r"(\d+)")[0]
        diagnoses = "DIAGNOSIS//ICD//" + version + "//" + stays["code"].str.replace(".", "")
        subjects = stays["patient_id"].str[-8:].astype("int64")
        moves = [
            pd.DataFrame({"subject_id": subjects, "time": pd.to_datetime(stays[day]), "code": code})
            for day, code in [
                ("date", "HOSPITAL_ADMISSION"),
                ("end_date", "HOSPITAL_DISCHARGE"),
                ("end_date", diagnoses),
            ]
        ]
        others = pq.read_table(file)
        added = pa.Table.from_pandas(pd.concat(moves).drop_duplicates(), others.schema, False)
        order = [("subject_id", "ascending"), ("time", "ascending", "at_start")]
        pq.write_table(pa.concat_tables([others, added]).sort_by(order), file)


def write_whole_days(meds: Path, folder: Path) -> None:
    (folder / "data").mkdir()
    for file in (meds / "data").rglob("*.parquet"):
        rows = pq.read_table(file, columns=["subject_id", "time", "code", "numeric_value"])
        rows = rows.set_column(1, "time", pc.floor_temporal(rows["time"], unit="day"))
        pq.write_table(rows, folder / f"data/{file.parent.name}_{file.name}")


def _complete(first_year: int, last_year: int) -> dict[str, Any]:
    months = [f"{y}-{m:02}" for y in range(first_year, last_year + 1) for m in range(1, 13)]
    return {"coverage": [f"{first_year}-01-01", f"{last_year}-12-31"], "quiet_months": months}


MIMIC_YEARS = _complete(2100, 2210)
# A stay that begins on the day of a discharge is a transfer, so only an admission counts.
MIMIC_QUESTIONS = questions({"codes": {"HOSPITAL_ADMISSION": ["*"]}})


def _compare(
    bench: Bench, question: Question, population: dict[str, Any], meds: Path, data: str
) -> Comparison:
    study = bench.study("stays", **question.settings(population), **COUNTS_ONLY)
    task = (PEERS / "aces_after_a_stay.yaml").read_text().replace("DAYS", str(question.days))
    task = task.replace("STAY", question.aces_stay).replace("OUTCOME", question.aces_outcome)
    ours, theirs = in_turns(
        lambda: bench.cold("build", study)[0],
        lambda: run_aces(bench, "stays", task, meds),
        rounds=bench.rounds,
    )
    cohort = pq.read_table(bench.call("build", study)[1]["stays"]["p"]["cohort"])
    discharged = pc.subtract(cohort["index_date"].cast("timestamp[us]"), pd.Timedelta(days=1))
    members = {
        "subject_id": numbers(cohort["patient_id"]),
        "prediction_time": discharged,
        "boolean_value": cohort["label"].cast("bool"),
    }
    work = (
        f"{question.name}, {data}: {len(cohort):,} stays, {pc.sum(cohort['label']).as_py():,} cases"
    )
    require_same_rows(pa.table(members), pq.read_table(bench.folder / "aces-stays/task"), work)
    return Comparison(work, ours, "ACES, cohort only", theirs, 4)


def simulated(bench: Bench) -> Iterator[Comparison]:
    data = bench.simulated(bench.sized(PATIENTS)) / "p1"
    meds = bench.made(data.with_name("stays"), partial(write_stays, data))
    population = {"patients": data / "patients", "events": [data / "events", data / "hospital"]}
    for question in questions(STAY):
        yield _compare(bench, question, population | _complete(2000, 2030), meds, "simulated")


def mimic(bench: Bench) -> Iterator[Comparison]:
    if not MIMIC.exists():
        print(f"Skipped, since there is no {MIMIC}.")
        return
    meds = bench.made(bench.folder / "mimic-days", partial(write_whole_days, MIMIC))
    population = {"format": "meds", "path": MIMIC} | MIMIC_YEARS
    for question in MIMIC_QUESTIONS:
        yield _compare(bench, question, population, meds, "MIMIC-IV demo")
