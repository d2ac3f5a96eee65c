"""An onset study."""

from typing import Any, ClassVar, Literal, Self, cast

from pydantic import Field, field_validator

from pipeline_lib.onset.models.registry import MODELS
from pipeline_lib.study.base import BaseStudy, Models
from pipeline_lib.study.models import parse_models
from pipeline_lib.study.onset import (
    Design,
    Eligibility,
    Features,
    OnsetPopulation,
    Outcome,
    Windows,
)
from pipeline_lib.study.settings import Name
from pipeline_lib.terminology.patterns import share_in_common


class OnsetStudy(BaseStudy):
    METRICS: ClassVar = ["auroc", "auprc", "brier", "calibration_slope", "observed_expected"]
    HEADLINE: ClassVar = ["auroc", "auprc", "prevalence", "calibration_slope", "observed_expected"]
    SPLIT_TABLE: ClassVar = "cohort"

    kind: Literal["onset"]
    populations: dict[Name, OnsetPopulation]
    outcome: Outcome
    design: Design = Design()
    windows: Windows = Windows()
    eligibility: Eligibility = Eligibility()
    features: Features = Features()
    models: Models = Field(cast(Models, ["savehr", "logistic", "lightgbm"]), validate_default=True)
    select_by: Literal["log_loss", "brier", "auroc", "auprc"] = "log_loss"

    @field_validator("models", mode="before")
    @classmethod
    def _known_models(cls, listed: Any) -> Models:
        return parse_models(listed, MODELS)

    def on_populations_of(self, other: Self) -> Self:
        # Index dates belong with the populations: they have to lie inside their coverage.
        design = self.design.model_copy(update={"dates": other.design.dates})
        return super().on_populations_of(other).model_copy(update={"design": design})

    def other_question(self, asked: Self) -> str | None:
        """An outcome whose list of codes has merely been revised is still the same."""
        if share_in_common(self.outcome.codes, asked.outcome.codes) < 0.5:
            return (
                f"another outcome ({_first_codes(self.outcome)}, not {_first_codes(asked.outcome)})"
            )
        ours, theirs = (
            f"months {windows.buffer_months} to {windows.prediction_months}"
            for windows in (self.windows, asked.windows)
        )
        return None if ours == theirs else f"another window ({ours}, not {theirs})"


def _first_codes(outcome: Outcome) -> str:
    codes = outcome.codes.get("ICD10CM") or next(filter(None, outcome.codes.values()))
    return " ".join(codes[:3]) + (" ..." if len(codes) > 3 else "")
