"""The command line. It imports nothing heavy until a command has been chosen."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from datetime import date
from pathlib import Path
from typing import get_args

from pipeline_lib import __version__
from pipeline_lib.commands import Output
from pipeline_lib.commands.console import ALERT, console
from pipeline_lib.device import DEVICE_VARIABLE, Device, use_device
from pipeline_lib.errors import InputError


def day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not a date such as 2019-01-01") from None


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)


def positive(text: str) -> int:
    if not count(text):
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument(
        "--workspace",
        default=os.environ.get("COHORTLINE_WORKSPACE") or "workspace",
        metavar="FOLDER",
        help="holds tables, models and MLflow (default: $COHORTLINE_WORKSPACE, or ./workspace)",
    )
    common.add_argument("--json", action="store_true", help="print one JSON value")

    engine = argparse.ArgumentParser(add_help=False)
    engine.add_argument(
        "--engine",
        default="embedded",
        help="embedded (the default; needs no Java), spark, a master URL or an sc:// URL",
    )
    engine.add_argument("--as-of", type=day, metavar="DATE", help="hide events from this day on")

    device = argparse.ArgumentParser(add_help=False, parents=[engine])
    device.add_argument(
        "--device",
        choices=get_args(Device),
        help=f"for networks (default: ${DEVICE_VARIABLE}, or auto: a GPU if there is one)",
    )

    study = argparse.ArgumentParser(add_help=False)
    study.add_argument("study", type=Path, help="a study file")

    population = argparse.ArgumentParser(add_help=False)
    population.add_argument(
        "--population", required=True, metavar="NAME", help="as in the study file"
    )

    parser = argparse.ArgumentParser(
        prog="cohortline",
        description="Clinical prediction from coded records and Chinese notes. "
        "For research; not a medical device.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )

    def command(name: str, text: str, *parents: argparse.ArgumentParser) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text, parents=[*parents, common])

    demo = command("demo", "Simulate populations and run a study of each kind.", device)
    simulate = command("simulate", "Write simulated populations and notes.")
    simulate.add_argument("folder", type=Path, nargs="?", default=Path("data/simulated"))
    for each in (demo, simulate):
        each.add_argument("--patients", type=count, default=50_000, help="in the first population")
        each.add_argument("--notes", type=count, default=3_000, help="in the first clinic")
        each.add_argument("--seed", type=count, default=0)

    init = command("init", "Write a starter study.")
    init.add_argument("study", type=Path, nargs="?", default=Path("study.yaml"))
    init.add_argument("--kind", choices=["onset", "notes"], default="onset")

    command("check", "Validate a study and look at its sources.", study)
    build = command("build", "Run the data stages.", engine)
    build.add_argument("studies", type=Path, nargs="+", metavar="study")
    command("run", "Build, train, evaluate and register.", study, device)
    evaluate = command(
        "evaluate", "Measure a registered model on a population.", study, population, device
    )
    evaluate.add_argument("--out", metavar="PATH", help="a .zip file of the masked results")
    score = command("score", "Score everyone eligible in a population.", study, population, device)
    score.add_argument(
        "--out", metavar="PATH", help=".parquet, .csv or .xlsx (default: the study's scores folder)"
    )
    score.add_argument("--top", type=positive, metavar="N", help="a ranked list of the N highest")
    score.add_argument(
        "--reasons",
        type=count,
        metavar="N",
        help="add each one's top N codes or phrases (default: 3 in a ranked list)",
    )
    follow_up = command(
        "follow-up",
        "Measure published scores against the outcomes since.",
        study,
        population,
        engine,
    )
    follow_up.add_argument(
        "--scores",
        nargs="+",
        default=[],
        metavar="PATH",
        help="(default: the study's scores folder)",
    )
    explain = command(
        "explain", "Explain one patient's or record's score.", study, population, device
    )
    explain.add_argument("--id", required=True)
    promote = command("promote", "Make a version the champion, whatever the gate said.", study)
    promote.add_argument(
        "--model", default="challenger", help="an alias or version (default: challenger)"
    )
    command("rollback", "Go back to the champion before this one.", study)
    export_model = command("export-model", "Write a model to one file, for another site.", study)
    export_model.add_argument("--out", required=True, metavar="PATH", help="a .zip file")
    import_model = command("import-model", "Register a model that another site has exported.")
    import_model.add_argument("file", help="what export-model wrote")
    import_model.add_argument(
        "study", type=Path, nargs="?", default=Path("study.yaml"), help="written if there is none"
    )
    import_results = command("import-results", "Log the results of another site.", study)
    import_results.add_argument("file", help="what evaluate --out wrote")
    for each in (evaluate, score, explain, export_model):
        each.add_argument(
            "--model", default="champion", help="an alias or version (default: champion)"
        )
    clean = command("clean", "Remove superseded tables from the workspace.")
    clean.add_argument("--dry-run", action="store_true", help="only list them")
    dictionary = command("dictionary", "Write the mined dictionary for review.", study, engine)
    dictionary.add_argument("--out", required=True, metavar="PATH", help="a .tsv file")
    export = command(
        "export", "Write a cohort in the MEDS label schema.", study, population, engine
    )
    export.add_argument("--out", required=True, metavar="PATH", help="a .parquet file")
    archive = command("archive", "Pack Cohortline and its libraries for a Spark cluster.")
    archive.add_argument("--out", required=True, metavar="PATH", help="a .tar.gz file")
    archive.add_argument("--python", help="of the cluster's version, if it is not this one's")
    for flag, text in [("--add", "a further package"), ("--without", "one that the cluster has")]:
        archive.add_argument(flag, action="append", default=[], metavar="PACKAGE", help=text)
    ui = command("ui", "Open MLflow's UI on loopback.")
    ui.add_argument("--port", type=count, default=5000)
    return parser


def _handler(command: str) -> Callable[[argparse.Namespace], Output]:
    match command:
        case "init":
            from pipeline_lib.commands.init import init

            return init
        case "ui":
            from pipeline_lib.commands.ui import ui

            return ui
        case "archive":
            from pipeline_lib.commands.archive import archive

            return archive
        case "demo" | "simulate":
            from pipeline_lib.commands.demo import COMMANDS
        case "promote" | "rollback" | "clean":
            from pipeline_lib.commands.operations import COMMANDS
        case "export-model" | "import-model" | "import-results":
            from pipeline_lib.commands.exchange import COMMANDS
        case "check" | "build" | "export" | "dictionary":
            from pipeline_lib.commands.data import COMMANDS
        case _:
            from pipeline_lib.commands.models import COMMANDS
    return COMMANDS[command]


def _require_apart(out: Path, study: Path) -> None:
    if out.expanduser().resolve() == study.resolve():
        raise InputError(f"--out {out} is the study file. Name another place.")


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    with console():
        if vars(options).get("out") and "study" in options:
            _require_apart(Path(options.out), options.study)
        if "device" in options:
            use_device(options.device)
        # Whatever a library prints must not end up in the result.
        with redirect_stdout(sys.stderr):
            value, text = _handler(options.command)(options)
        encoding = sys.stdout.encoding or "utf-8"
        printable = text.encode(encoding, "backslashreplace").decode(encoding)
        print(json.dumps(value, allow_nan=False) if options.json else printable)
        if options.command == "follow-up" and value["alerts"]:
            sys.exit(ALERT)
