"""`export-model`, `import-model` and `import-results`."""

import shlex
from argparse import Namespace

from pipeline_lib.commands import Output
from pipeline_lib.commands.text import leaderboard
from pipeline_lib.kinds.studies import load_study
from pipeline_lib.runtime.storage import as_path
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.workflow import exchange


def export_model(options: Namespace) -> Output:
    study, out = load_study(options.study), as_path(options.out)
    version = exchange.export_model(study, options.model, out, Workspace(options.workspace))
    text = f"Wrote version {version} of {study.name} to {out}. At the other site, run:\n"
    command = shlex.join(["cohortline", "import-model", out.name])
    return {"out": str(out), "version": version}, f"{text}  {command}"


def import_model(options: Namespace) -> Output:
    file, study = as_path(options.file), options.study
    result = exchange.import_model(file, study, Workspace(options.workspace))
    population, version = next(iter(load_study(study).populations)), str(result["version"])
    command = ["cohortline", "evaluate", str(study), "--population", population]
    command += ["--model", version, "--out", "results.zip"]
    lines = [f"Imported it as version {version} of {result['name']}."]
    lines += [f"Wrote {study}. Point it at your records."] * result["wrote_study"]
    lines += ["To measure it here, and write the masked results to send back:"]
    return result, "\n".join([*lines, f"  {shlex.join(command)}"])


def import_results(options: Namespace) -> Output:
    study = load_study(options.study)
    result = exchange.import_results(study, as_path(options.file), Workspace(options.workspace))
    return result, leaderboard(result, study.metric_names.headline)


COMMANDS = {
    "export-model": export_model,
    "import-model": import_model,
    "import-results": import_results,
}
