"""The commands that train a model or use one."""

from argparse import Namespace

from pipeline_lib.commands import Output
from pipeline_lib.commands.text import follow_up_in_words, in_words, leaderboard, scoring_in_words
from pipeline_lib.kinds.studies import load_study
from pipeline_lib.runtime.engines import Engine, open_engine
from pipeline_lib.runtime.storage import as_path
from pipeline_lib.runtime.workspace import Workspace

# The workflow is imported after the study is read, so that a typo is reported at once.


def _engine(options: Namespace) -> Engine:
    return open_engine(options.engine, Workspace(options.workspace))


def run(options: Namespace) -> Output:
    study = load_study(options.study)
    from pipeline_lib.workflow.promotion import reasons
    from pipeline_lib.workflow.retrain import run_study

    result = run_study(study, _engine(options), options.as_of)
    version, alias = result["version"], result["alias"]
    lines = [
        f"{study.name}: {study.description}" if study.description else study.name,
        leaderboard(result, study.metric_names.headline),
        f"Best by held-out {study.select_by}: {result['best']}. "
        f"It is version {version}" + (f", the {alias}." if alias else "."),
        *(f"  {reason}" for reason in reasons(result["promotion"])),
    ]
    if alias != "champion":
        lines.append(f"`score` uses it only with --model {version}, or after `cohortline promote`.")
    return result, "\n".join(lines)


def evaluate(options: Namespace) -> Output:
    study = load_study(options.study)
    from pipeline_lib.workflow.evaluate import evaluate_registered

    out = as_path(options.out) if options.out else None
    with _engine(options) as engine:
        result, metrics = evaluate_registered(
            study, options.population, options.model, engine, options.as_of, out
        )
    written = f"\nWrote the masked results to {out}" if out else ""
    return metrics, leaderboard(result, study.metric_names.headline) + written


def score(options: Namespace) -> Output:
    study = load_study(options.study)
    from pipeline_lib.workflow.score import score_population

    population, out = options.population, as_path(options.out) if options.out else None
    with _engine(options) as engine:
        summary = score_population(
            study,
            population,
            options.model,
            out,
            engine,
            options.as_of,
            options.reasons,
            options.top,
        )
    return summary, scoring_in_words(population, summary)


def follow_up(options: Namespace) -> Output:
    study = load_study(options.study)
    from pipeline_lib.workflow import follow_up as following

    files = list(map(as_path, options.scores))
    with _engine(options) as engine:
        result = following.follow_up(study, options.population, files, engine, options.as_of)
    return result, follow_up_in_words(result)


def explain(options: Namespace) -> Output:
    study = load_study(options.study)
    from pipeline_lib.workflow.explain import explain_one

    with _engine(options) as engine:
        result = explain_one(
            study, options.population, options.model, options.id, engine, options.as_of
        )
    lists = {"reasons": "For:", "against": "Against:"}
    lines = [in_words({k: value for k, value in result.items() if k not in (*lists, "page")})]
    for key, heading in lists.items():
        factors = [f"  odds x {factor:5.2f}  {name}" for name, factor in result[key].items()]
        lines += [heading, *factors[:10]] if factors else []
    return result, "\n".join([*lines, f"Page: {result['page']}"])


COMMANDS = {
    "run": run,
    "evaluate": evaluate,
    "score": score,
    "follow-up": follow_up,
    "explain": explain,
}
