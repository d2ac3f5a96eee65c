"""Moves the champion alias: through the gate, by hand, or back."""

import json
from dataclasses import asdict
from typing import Any

from pipeline_lib.errors import InputError
from pipeline_lib.evaluation import gate
from pipeline_lib.evaluation.gate import Check
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.tracking.registry import (
    AS_OF,
    CHALLENGER,
    CHAMPION,
    STUDY_RUN,
    SUCCEEDED,
    Registry,
)
from pipeline_lib.workflow.gate_checks import GateChecks
from pipeline_lib.workflow.run_state import RunState

DECISION, BY_HAND = "cohortline.promotion", "cohortline.by_hand"
# The champion and the as-of date under which the decision was made.
JUDGED_WITH = "cohortline.judged_with"
PROMOTED, REPLACED, ROLLED_BACK = "promoted", "replaced", "rolled back"


def decide(
    state: RunState, registry: Registry, number: int, metrics: dict, engine: Engine
) -> tuple[dict[str, Any], bool]:
    """The decision, and whether this call made it.

    A version is judged again if the champion or its own as-of date has changed since, unless
    somebody has put it aside by hand.
    """
    with registry.exclusively():
        tags, study = registry.find(number).tags, state.study
        # The same tables on a later day make it as recent as that day.
        as_of = max(tags.get(AS_OF, ""), str(state.day))
        if as_of != tags.get(AS_OF):
            registry.tag(number, AS_OF, as_of)
        champion = registry.aliases().get(CHAMPION)
        if champion != number and tags.get(BY_HAND) in (REPLACED, ROLLED_BACK):
            reason = f"it was {tags[BY_HAND]} by hand, which only `cohortline promote` undoes"
            return {"promoted": False, "checks": [asdict(Check(False, reason))]}, False
        circumstances = f"{champion} {as_of}"
        if DECISION in tags:
            decision = json.loads(tags[DECISION])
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
        checks += gate.meets_floors(study.promotion, metrics, study.with_role("external"))
        promoted = all(check.passed for check in checks)
        decision = {"promoted": promoted, "checks": [asdict(check) for check in checks]}

        run_id = tags[STUDY_RUN]
        registry.client.log_dict(run_id, decision, "promotion.json")
        registry.client.set_tag(run_id, "promotion", "promoted" if promoted else "refused")
        registry.client.set_tag(run_id, "promotion_reasons", "\n".join(reasons(decision)))
        if promoted:
            registry.set_champion(number)
        else:
            registry.set_alias(CHALLENGER, number)
        registry.tag(number, DECISION, json.dumps(decision))
        registry.tag(number, JUDGED_WITH, circumstances)
        return decision, True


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


def promote_by_hand(registry: Registry, alias_or_version: str) -> dict[str, int | None]:
    with registry.exclusively():
        number, previous = (
            int(registry.find(alias_or_version).version),
            registry.aliases().get(CHAMPION),
        )
        registry.set_champion(number)
        registry.tag(number, BY_HAND, PROMOTED)
        if previous and previous != number:
            registry.tag(previous, BY_HAND, REPLACED)
    return {CHAMPION: number, "previous": previous}


def roll_back(registry: Registry) -> dict[str, int | None]:
    with registry.exclusively():
        champion = registry.find(CHAMPION)
        if SUCCEEDED not in champion.tags:
            raise InputError(
                f"Version {champion.version} is the first champion, so there is no earlier one."
            )
        number = int(registry.find(champion.tags[SUCCEEDED]).version)
        registry.set_alias(CHAMPION, number)
        registry.tag(int(champion.version), BY_HAND, ROLLED_BACK)
        registry.tag(number, BY_HAND, PROMOTED)
    return {CHAMPION: number, "previous": int(champion.version)}
