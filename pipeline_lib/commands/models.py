"""`run`, `evaluate` and `score`."""

from argparse import Namespace

from pipeline_lib.commands import Output
from pipeline_lib.commands.text import in_words, leaderboard
from pipeline_lib.engine import Engine
from pipeline_lib.kind import kind_of
from pipeline_lib.study.load import load_study
from pipeline_lib.workspace import Workspace

# The workflow is imported after the study is read, so that a typo is reported at once.


def _engine(options: Namespace) -> Engine:
    return Engine(options.engine, Workspace(options.workspace))


def run(options: Namespace) -> Output:
    study = load_study(options.study)
    from pipeline_lib.workflow.retrain import run_study

    result = run_study(study, _engine(options), options.as_of)
    version, alias = result["version"], result["alias"]
    lines = [
        f"{study.name}: {study.description}" if study.description else study.name,
        leaderboard(result["metrics"], result["sets"], kind_of(study).HEADLINE),
        f"Best by held-out {study.select_by}: {result['best']}. "
        f"It is version {version}" + (f", the {alias}." if alias else "."),
    ]
    if alias != "champion":
        lines.append(
            f"`score` still uses the champion. Add --model {version} to use this version, or move "
            "the alias on MLflow's Models page."
        )
    return result, "\n".join(lines)


def evaluate(options: Namespace) -> Output:
    study = load_study(options.study)
    from pipeline_lib.workflow.evaluate import evaluate_registered

    with _engine(options) as engine:
        metrics, sets = evaluate_registered(
            study, options.population, options.model, engine, options.as_of
        )
    return metrics, leaderboard({options.model: metrics}, sets, kind_of(study).HEADLINE)


def score(options: Namespace) -> Output:
    study = load_study(options.study)
    from pipeline_lib.workflow.score import score_population

    with _engine(options) as engine:
        summary = score_population(
            study, options.population, options.model, options.out, engine, options.as_of
        )
    lines = [
        f"Scored {summary['scored']:,} of {options.population} with version "
        f"{summary['model_version']} ({summary['model']}): {summary['out']}",
        *(f"  {in_words({k: summary[k]})}" for k in ("as_of", "unknown_share") if k in summary),
        *(f"  not scored: {rows:,} {reason}" for reason, rows in summary["not_scored"].items()),
    ]
    return summary, "\n".join(lines)
