"""`promote`, `rollback` and `clean`."""

from argparse import Namespace

from pipeline_lib.commands import Output
from pipeline_lib.errors import InputError
from pipeline_lib.kinds.studies import Study, load_study
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.tracking.registry import Registry
from pipeline_lib.tracking.tracker import Tracker
from pipeline_lib.workflow import clean as cleaning
from pipeline_lib.workflow.promotion import promote_by_hand, roll_back


def _opened(options: Namespace) -> tuple[Registry, Study]:
    study = load_study(options.study)
    return Registry(Tracker(Workspace(options.workspace), study.name)), study


def _moved(result: dict[str, int | None]) -> Output:
    before = f" It was version {result['previous']}." if result["previous"] else ""
    return result, f"The champion is version {result['champion']}.{before}"


def promote(options: Namespace) -> Output:
    return _moved(promote_by_hand(*_opened(options), options.model))


def rollback(options: Namespace) -> Output:
    return _moved(roll_back(*_opened(options)))


def clean(options: Namespace) -> Output:
    workspace = Workspace(options.workspace)
    if not workspace.exists():
        raise InputError(f"{workspace.root} is no Cohortline workspace. Check --workspace.")
    removed = cleaning.clean(workspace, options.dry_run)
    verb = "Would remove" if options.dry_run else "Removed"
    total = f"{verb} {len(removed)} folders, {sum(removed.values()) / 1e6:,.1f} MB."
    return removed, "\n".join([*removed, total])


COMMANDS = {"promote": promote, "rollback": rollback, "clean": clean}
