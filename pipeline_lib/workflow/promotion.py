"""Moves the champion alias: through the gate, by hand, or back."""

from dataclasses import asdict
from datetime import date
from typing import Any

from pipeline_lib.errors import InputError
from pipeline_lib.evaluation import gate
from pipeline_lib.evaluation.gate import Check
from pipeline_lib.report.verdict import with_verdict
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.study.base import BaseStudy
from pipeline_lib.text import in_markdown
from pipeline_lib.tracking import descriptions
from pipeline_lib.tracking.registry import (
    AS_OF,
    CHALLENGER,
    CHAMPION,
    DECISION,
    STUDY_RUN,
    SUCCEEDED,
    Registry,
)
from pipeline_lib.tracking.tracker import PROMOTION, REPORT
from pipeline_lib.workflow.gate_checks import GateChecks
from pipeline_lib.workflow.run_state import RunState

BY_HAND = "cohortline.by_hand"
# The champion and the as-of date under which the decision was made.
JUDGED_WITH = "cohortline.judged_with"
PROMOTED, REPLACED, ROLLED_BACK = "promoted", "replaced", "rolled back"


def decide(
    state: RunState, registry: Registry, number: int, result: dict, engine: Engine
) -> tuple[dict[str, Any], bool]:
    """The decision, and whether this call made it.

    A version is judged again if the champion or its own as-of date has changed since, unless
    somebody has put it aside by hand.
    """
    with registry.exclusively():
        version, study = registry.find(number), state.study
        tags = version.tags
        # The same tables on a later day make it as recent as that day.
        as_of = max(tags.get(AS_OF, ""), str(state.day))
        if as_of != tags.get(AS_OF):
            registry.tag(number, AS_OF, as_of)
        champion = registry.aliases().get(CHAMPION)
        if champion != number and tags.get(BY_HAND) in (REPLACED, ROLLED_BACK):
            reason = f"it was {tags[BY_HAND]} by hand, which only `cohortline promote` undoes"
            return {"promoted": False, "checks": [asdict(Check(False, reason))]}, False
        circumstances = f"{champion} {as_of}"
        if decision := registry.decision(version):
            stands = tags.get(JUDGED_WITH) == circumstances and not decision["promoted"]
            if champion == number or stands:
                return decision, False

        # After a kill between the move and the note, the version is the champion already.
        incumbent = tags.get(SUCCEEDED) if champion == number else champion
        checks = _measured_checks(state, registry, number, incumbent, engine)
        # A version that was registered by hand in MLflow has no as-of date.
        if incumbent and as_of < (theirs := registry.find(incumbent).tags.get(AS_OF, "")):
            # A backfill is judged on the patients of its own day, which says little about today's.
            checks.append(Check(False, f"it is as of {as_of}, and the champion as of {theirs}"))
        metrics = result["metrics"][result["best"]]
        checks += gate.meets_floors(study.promotion, metrics, study.with_role("external"))
        promoted = all(check.passed for check in checks)
        decision = {"promoted": promoted, "checks": [asdict(check) for check in checks]}

        _record(registry, study, number, tags[STUDY_RUN], decision, result)
        if promoted:
            registry.set_champion(number)
        else:
            registry.set_alias(CHALLENGER, number)
        registry.tag(number, DECISION, "promoted" if promoted else "refused")
        descriptions.describe_study(registry, study)
        registry.tag(number, JUDGED_WITH, circumstances)
        return decision, True


def _record(
    registry: Registry, study: BaseStudy, number: int, run_id: str, decision: dict, result: dict
) -> None:
    """Wherever somebody may look for the decision."""
    tracker, client = registry.tracker, registry.client
    client.log_dict(run_id, decision, PROMOTION)
    client.set_tag(run_id, "promotion", "promoted" if decision["promoted"] else "refused")
    client.set_tag(run_id, "promotion_reasons", "\n".join(reasons(decision)))
    report = with_verdict(tracker.read_artifact(run_id, REPORT), number, decision, is_own=True)
    client.log_text(run_id, report, REPORT)
    descriptions.describe_version(
        registry,
        number,
        run_id,
        f"{in_markdown(descriptions.verdict(number, decision))} "
        f"{descriptions.report_link(tracker, run_id)}.",
        f"{descriptions.question(study)} The best model is {in_markdown(result['best'])}:",
        descriptions.results(study, result),
    )


def reasons(decision: dict[str, Any]) -> list[str]:
    return [f"{'passed' if c['passed'] else 'FAILED'}: {c['reason']}" for c in decision["checks"]]


def _measured_checks(
    state: RunState, registry: Registry, number: int, incumbent: int | str | None, engine: Engine
) -> list[Check]:
    if not state.study.evaluated_populations:
        return [Check(False, "there is no test split and no external population to judge it on")]
    with registry.predictor(registry.find(number)) as new:
        gate_checks = GateChecks(state, new, engine)
        if not incumbent:
            return gate_checks.alone()
        with registry.predictor(registry.find(incumbent)) as champion:
            return [*gate_checks.alone(), gate_checks.beside(champion)]


def promote_by_hand(
    registry: Registry, study: BaseStudy, alias_or_version: str
) -> dict[str, int | None]:
    with registry.exclusively():
        number, previous = (
            int(registry.find(alias_or_version).version),
            registry.aliases().get(CHAMPION),
        )
        registry.set_champion(number)
        _mark(registry, number, PROMOTED)
        if previous and previous != number:
            _mark(registry, previous, REPLACED)
        descriptions.describe_study(registry, study)
    return {CHAMPION: number, "previous": previous}


def roll_back(registry: Registry, study: BaseStudy) -> dict[str, int | None]:
    with registry.exclusively():
        champion = registry.find(CHAMPION)
        if SUCCEEDED not in champion.tags:
            raise InputError(
                f"Version {champion.version} is the first champion, so there is no earlier one."
            )
        number = int(registry.find(champion.tags[SUCCEEDED]).version)
        registry.set_alias(CHAMPION, number)
        _mark(registry, int(champion.version), ROLLED_BACK)
        _mark(registry, number, PROMOTED)
        descriptions.describe_study(registry, study)
    return {CHAMPION: number, "previous": int(champion.version)}


def _mark(registry: Registry, number: int, deed: str) -> None:
    registry.tag(number, BY_HAND, deed)
    descriptions.add_to_version(registry, number, f"It was {deed} by hand on {date.today()}.")
