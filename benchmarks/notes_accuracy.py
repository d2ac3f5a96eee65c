"""The notes tables of docs/results.md: the public studies, each also on notes that deny much."""

import argparse
import gzip
import json
import random
from collections import Counter
from pathlib import Path

import pandas as pd
import yaml

import cohortline

STUDIES = Path(__file__).parent.parent / "conf/public"
PLAIN = [{"cnn": {"negation": False}}, {"ngram": {"negation": False}}, "ensemble"]
CUES, CLAUSES, FINDINGS = ["否认", "无", "没有"], 4, 3


def common_symptoms(data: Path) -> list[str]:
    """As the IMCS-21 team marked them."""
    with gzip.open(data / "notes/imcs21_spans/train.jsonl.gz", "rt", encoding="utf-8") as lines:
        counts = Counter(
            utterance["text"][start:end]
            for utterance in map(json.loads, lines)
            for start, end, kind in utterance["spans"]
            if kind == "Symptom" and end - start > 1
        )
    return [symptom for symptom, _ in counts.most_common(100)]


def write_with_denials(population: dict, data: Path, out: Path) -> str:
    """Each record also denies symptoms that it does not mention."""
    notes, rng = pd.read_csv(population["records"], dtype=str).fillna(""), random.Random(0)
    symptoms = common_symptoms(data)

    def denials(record: pd.Series) -> str:
        text = "".join(record[population["sections"]])
        absent = [symptom for symptom in symptoms if symptom not in text]
        clauses = (
            rng.choice(CUES) + "、".join(rng.sample(absent, FINDINGS)) for _ in range(CLAUSES)
        )
        return "，".join(clauses)

    notes.assign(denials=notes.apply(denials, axis=1)).to_csv(out, index=False)
    return str(out)


def read_study(name: str, data: Path, folder: Path) -> dict:
    study = yaml.safe_load((STUDIES / f"{name}.yaml").read_text("utf-8"))
    populations = study["populations"]
    for one in populations.values():
        one["records"] = one["records"].replace("../../data/public", str(data))
    if name == "triage":
        dev = populations["dev"]
        records = write_with_denials(dev, data, folder / "denying.csv")
        populations["denying"] = dev | {
            "records": records,
            "sections": [*dev["sections"], "denials"],
        }
    if name == "triage_to_imcs21":
        sections = ["self_report", "chief_complaint", "present_history", "past_history"]
        populations["histories"] = populations["imcs21"] | {"sections": sections}
    return study


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.notes_accuracy", description=__doc__)
    parser.add_argument("studies", nargs="*", default=["triage", "chip_ctc", "triage_to_imcs21"])
    parser.add_argument("--data", type=Path, default=Path("data/public"))
    parser.add_argument("--folder", type=Path, default=Path("data/benchmarks/notes"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plain", action="store_true", help="with `negation: false`")
    parser.add_argument("--transformer", type=yaml.safe_load, help="adds it, with these settings")
    options = parser.parse_args()
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)

    for name in options.studies:
        study, rows = read_study(name, options.data.resolve(), folder), []
        models = PLAIN if options.plain else ["cnn", "ngram", "ensemble"]
        added = [] if options.transformer is None else [{"transformer": options.transformer}]
        for seed in range(options.seeds):
            settings = study | {"seed": seed, "models": [*models, *added]}
            run = cohortline.load(settings, workspace=folder / "workspace").run()
            figures = run.leaderboard[["accuracy", "macro_f1"]] * 100
            rows.append(figures)
            print(f"\n{name}, seed {seed}: {run.best} is chosen\n{figures.round(1)}", flush=True)
        mean = pd.concat(rows).groupby(level=figures.index.names, sort=False).mean()
        print(f"\n{name}, the mean\n{mean.round(1)}", flush=True)


if __name__ == "__main__":
    main()
