"""Moves the champion alias: through the gate, by hand, or back."""

import json
from dataclasses import asdict
from typing import Any

from pipeline_lib.engine import EMBEDDED, Engine
from pipeline_lib.errors import InputError
from pipeline_lib.evaluation import gate
from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.evaluation.gate import Check
from pipeline_lib.kind import kind_of
from pipeline_lib.tracking.registry import (
    AS_OF,
    CHALLENGER,
    CHAMPION,
    STUDY_RUN,
    SUCCEEDED,
    Registry,
)
from pipeline_lib.workflow.plan import Plan

DECISION, BY_HAND = "cohortline.promotion", "cohortline.by_hand"


def decide(
    plan: Plan, registry: Registry, number: int, metrics: dict
) -> tuple[dict[str, Any], bool]:
    """The decision, and whether this call made it. Each version is judged once."""
    with registry.exclusively():
        version = registry.find(number)
        if DECISION in version.tags:
            return json.loads(version.tags[DECISION]), False
        aliases, study = registry.aliases(), plan.study
        # After a kill between the move and the note, the version is the champion already.
        rival = (
            version.tags.get(SUCCEEDED)
            if aliases.get(CHAMPION) == number
            else aliases.get(CHAMPION)
        )
        checks = _measured_checks(plan, registry, number, rival)
        # A version that was registered by hand in MLflow has no as-of date.
        if rival and version.tags[AS_OF] < (theirs := registry.find(rival).tags.get(AS_OF, "")):
            # A backfill is judged on the patients of its own day, which says little about today's.
            checks.append(
                Check(False, f"it is as of {version.tags[AS_OF]}, and the champion as of {theirs}")
            )
        checks += gate.meets_floors(study.promotion, metrics, study.with_role("external"))
        promoted = all(check.passed for check in checks)
        decision = {"promoted": promoted, "checks": [asdict(check) for check in checks]}

        run_id = version.tags[STUDY_RUN]
        registry.client.log_dict(run_id, decision, "promotion.json")
        registry.client.set_tag(run_id, "promotion", "promoted" if promoted else "refused")
        registry.client.set_tag(run_id, "promotion_reasons", "\n".join(reasons(decision)))
        if promoted:
            registry.crown(number)
        else:
            registry.set_alias(CHALLENGER, number)
        registry.tag(number, DECISION, json.dumps(decision))
        return decision, True


def reasons(decision: dict[str, Any]) -> list[str]:
    return [f"{'passed' if c['passed'] else 'FAILED'}: {c['reason']}" for c in decision["checks"]]


def _measured_checks(
    plan: Plan, registry: Registry, number: int, rival: int | str | None
) -> list[Check]:
    study, kind = plan.study, kind_of(plan.study)
    if not study.evaluated_populations:
        return [Check(False, "there is no test split and no external population to judge it on")]
    population = study.evaluated_populations[0]
    where, tables = kind.evaluation_key(population), plan.tables[population]
    with registry.predictor(registry.find(number)) as new:
        development = plan.tables[study.development]
        judged = kind.evaluation_sets(new.encoder, population, tables, lambda: development)[where]
        scores = {gate.NEW: new.scores(judged.examples)}
    if rival:
        with (
            registry.predictor(registry.find(rival)) as old,
            Engine(EMBEDDED, plan.workspace) as engine,
        ):
            if old.study.kind != study.kind:
                return [Check(False, f"the champion is a model of kind {old.study.kind}")]
            scores[gate.REIGNING] = old.scores(kind.examples_for(old, judged.rows, tables, engine))
    assessment = Assessment(judged, scores, study.bootstrap, study.seed)
    checks = [gate.beats_chance(assessment, where)] if study.promotion.beat_chance else []
    checks += [Check(False, reason) for reason in kind.objections(development, judged.rows)]
    if rival:
        checks.append(gate.no_worse(assessment, where, kind.HEADLINE[0], study.promotion.tolerance))
    return checks


def promote_by_hand(registry: Registry, wanted: str) -> dict[str, int | None]:
    with registry.exclusively():
        number, previous = int(registry.find(wanted).version), registry.aliases().get(CHAMPION)
        registry.crown(number)
        registry.tag(number, BY_HAND, "promoted")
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
        registry.tag(int(champion.version), BY_HAND, "rolled back")
    return {CHAMPION: number, "previous": int(champion.version)}
