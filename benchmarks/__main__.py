import argparse
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.bench import Bench

PARTS = {
    "aces": "cohorts:aces",
    "stays": "stays:simulated",
    "mimic": "stays:mimic",
    "pyhealth": "cohorts:pyhealth",
    "duckdb": "cohorts:duckdb",
    "onset": "released:onset",
    "notes": "released:notes",
    "readers": "readers:readers",
    "tenfold": "cohorts:tenfold",
    "shuffled": "cohorts:shuffled",
    "spark": "cohorts:spark",
    "cluster": "cluster:memory",
    "steps": "networks:steps",
    "gpu": "networks:gpu",
    "segmentation": "corpus:segmentation",
    "scoring": "commands:scoring",
    "commands": "commands:commands",
    "models": "commands:models",
    "formats": "formats:formats",
}

parser = argparse.ArgumentParser(
    "python -m benchmarks",
    description="Times each stage beside its peer, and stops if their answers differ.",
)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
parser.add_argument("--folder", type=Path, default=Path("data/benchmarks"), help="for all files")
parser.add_argument("--scale", type=float, default=1, help="of the inputs' sizes")
parser.add_argument("--rounds", type=int, default=3, help="of which the median is given")
parser.add_argument("--python312", default="python3.12", help="for ACES, PyHealth and 0.2.0")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"there is no part called {unknown.pop()}")

options.folder.mkdir(parents=True, exist_ok=True)
bench = Bench(options.folder.resolve(), options.scale, options.rounds, options.python312)
header: list[str] = []
for part in options.parts or PARTS:
    for result in resolve_name(f"benchmarks.{PARTS[part]}")(bench):
        if list(row := result.row()) != header:
            header = list(row)
            print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        print(f"| {' | '.join(row.values())} |", flush=True)
