"""The benchmark's question in PyHealth: python pyhealth_task.py DATA CACHE OUTCOME [ANSWER]

With ANSWER, it writes out the samples that an earlier call left in the cache.
"""

import json
import os
import sys
from datetime import date, datetime
from pathlib import Path

import polars as pl
from pyhealth.datasets import BaseDataset
from pyhealth.tasks import BaseTask

INDEX, BUFFER_END, END = datetime(2017, 4, 1), datetime(2017, 7, 1), datetime(2018, 7, 1)
COUNTED_FROM, OBSERVED_FROM = datetime(2015, 4, 1), datetime(2016, 4, 1)
TABLES = {
    "patients": {"attributes": ["birth_date", "sex", "race", "death_date"]},
    "events": {"attributes": ["system", "code"], "timestamp": "date"},
}


def category(system: str, code: str) -> str:
    return f"{system}:{code.partition('.')[0]}"


class Onset(BaseTask):
    task_name = "onset"
    input_schema = {"codes": "nested_sequence"}  # noqa: RUF012
    output_schema = {"label": "binary"}  # noqa: RUF012

    def __init__(self, outcome: str) -> None:
        self.outcome = outcome

    def __call__(self, patient) -> list[dict]:
        [person] = patient.get_events("patients")
        born, died = (
            date.fromisoformat(str(d)[:10]) if d else None
            for d in (person.birth_date, person.death_date)
        )
        if not date(1936, 4, 1) < born <= date(1987, 4, 1) or (died and died < INDEX.date()):
            return []
        # As a data frame, which is much quicker than a list of Event objects.
        events = patient.get_events("events", return_df=True)
        codes = (
            pl.col("events/system") + ":" + pl.col("events/code").str.replace(".", "", literal=True)
        )
        onset = events.filter(codes.str.contains(self.outcome))["timestamp"].min()
        if onset and onset < BUFFER_END:
            return []
        recent = events.filter(pl.col("timestamp").is_between(COUNTED_FROM, INDEX, "left"))
        rows = recent.select("timestamp", "events/system", "events/code").rows()
        observed = {(day, category(*code)) for day, *code in rows if day >= OBSERVED_FROM}
        if len({day for day, *_ in rows}) < 5 or not observed:
            return []
        slices: list[list[str]] = [[], [], [], []]
        for day, token in observed:
            slices[(12 * (day.year - 2016) + day.month - 4) // 3].append(token)
        label = int(bool(onset and onset < END))
        return [{"patient_id": patient.patient_id, "codes": slices, "label": label}]


if __name__ == "__main__":
    data, cache, outcome, *answer = sys.argv[1:]
    tables = {n: {"file_path": n, "patient_id": "patient_id"} | t for n, t in TABLES.items()}
    config = Path(cache, "config.yaml")
    config.write_text(json.dumps({"version": "1", "tables": tables}))
    dataset = BaseDataset(data, list(TABLES), "simulated", str(config), cache, os.cpu_count())
    samples = dataset.set_task(Onset(outcome))
    if answer:
        found = [(s["patient_id"], int(s["label"]), int((s["codes"] > 0).sum())) for s in samples]
        pl.DataFrame(found, ["patient_id", "label", "days"], orient="row").write_parquet(answer[0])
