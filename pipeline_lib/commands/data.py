"""The commands that need no model."""

import textwrap
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tabulate import tabulate

from pipeline_lib.commands import Output
from pipeline_lib.commands.text import in_words
from pipeline_lib.errors import InputError
from pipeline_lib.kinds.studies import Study, load_study
from pipeline_lib.runtime.engines import open_engine
from pipeline_lib.runtime.storage import as_path
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.sources.ingest.stage import left_out_lines, quality_line
from pipeline_lib.workflow.build import build_populations
from pipeline_lib.workflow.check import certain_problems, check_study

RECENT_YEARS = 12


def check(options: Namespace) -> Output:
    study = load_study(options.study)
    found = check_study(study)
    question = next(iter(found.values())).get("question", [])
    lines = [textwrap.fill(" ".join(question), 100), ""] if question else []
    lines += [line for name in found for line in _described(study, name, found[name])]
    text = "\n".join(lines)
    if problems := certain_problems(found):
        print(text)
        raise InputError("\n".join(problems))
    doubtful = any(facts["problems"] or "warning" in facts for facts in found.values())
    verdict = "can be read, but see the warnings above" if doubtful else "is valid"
    return {study.name: found}, f"{text}\n{options.study} {verdict}."


def _described(study: Study, name: str, facts: dict[str, Any]) -> Iterator[str]:
    facts = dict(facts)
    sampled, problems = facts.pop("sampled"), facts.pop("problems")
    sample = "; these figures are of its first rows only" * sampled
    yield f"{name} ({study.populations[name].role}){sample}"
    for table, summary in facts.pop("sources").items():
        yield f"  {quality_line(table, summary)}"
        yield from (f"    {line}" for line in left_out_lines(summary["left_out"]))
    months, patterns = facts.pop("events_by_month", None), facts.pop("outcome_patterns", {})
    criteria, notes, _ = (facts.pop(key, {}) for key in ("criteria", "notes", "question"))
    yield from (f"  {in_words({key: value})}" for key, value in facts.items())
    for place, one in criteria.items():
        yield f"  {place}: {one['events']:,} events of {one['patients']:,} patients ({one['name']})"
    yield from (f"  note: {note}" for note in notes)
    # The rest of the rows may put these right, and `build` judges them all.
    yield from (f"  warning, of the first rows: {problem}" for problem in problems if sampled)
    for system, matches in patterns.items():
        each = ", ".join(f"{pattern}: {events:,}" for pattern, events in matches.items())
        yield f"  events by {system} pattern: {each or 'none'}"
    yield from [_by_month(months), ""] if months else [""]


def _by_month(events: dict[str, int]) -> str:
    years = sorted({month[:4] for month in events})
    rows: list[list[Any]] = [
        [year, *(events.get(f"{year}-{month:02}", 0) for month in range(1, 13))]
        for year in years[-RECENT_YEARS:]
    ]
    table = tabulate(rows, ["", *map(str, range(1, 13))], "plain", disable_numparse=[0])
    return "  events by month:\n    " + table.replace("\n", "\n    ")


def build(options: Namespace) -> Output:
    studies = [load_study(path) for path in options.studies]
    name, files = Counter(study.name for study in studies).most_common(1)[0]
    if files > 1:
        raise InputError(f"{files} of these studies are called '{name}'. Give each its own name.")
    paths: dict[str, Any] = {}
    rows = []
    with open_engine(options.engine, Workspace(options.workspace)) as engine:
        for study in studies:
            built = build_populations(study, list(study.populations), engine, options.as_of)
            paths[study.name] = {}
            for population, tables in built.items():
                paths[study.name][population] = {k: str(t.path) for k, t in tables.items()}
                rows += [
                    [study.name, population, k, t.rows, str(t.path)] for k, t in tables.items()
                ]
    return paths, tabulate(rows, ["study", "population", "table", "rows", "path"], intfmt=",")


def export(options: Namespace) -> Output:
    from pipeline_lib.workflow.export import export_labels

    study = load_study(options.study)
    with open_engine(options.engine, Workspace(options.workspace)) as engine:
        rows = export_labels(study, options.population, as_path(options.out), engine, options.as_of)
    return {"out": str(options.out), "rows": rows}, f"Wrote {rows:,} labels to {options.out}"


def dictionary(options: Namespace) -> Output:
    from pipeline_lib.workflow.export import export_dictionary

    study = load_study(options.study)
    with open_engine(options.engine, Workspace(options.workspace)) as engine:
        terms = export_dictionary(study, as_path(options.out), engine, options.as_of)
    text = (
        f"Wrote {terms:,} mined terms to {options.out}. Edit it, and hand it back with:\n"
        f"  dictionary: {{files: {options.out}, mine: false}}"
    )
    return {"out": options.out, "terms": terms}, text


COMMANDS = {"check": check, "build": build, "export": export, "dictionary": dictionary}
