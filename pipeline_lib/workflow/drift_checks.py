"""Whether a population is still so like the training data that its scores may be published."""

from pipeline_lib.errors import Refusal
from pipeline_lib.evaluation.drift import Profile
from pipeline_lib.serving.predictor import Predictor
from pipeline_lib.study.base import Scoring

# A smaller batch differs from training by chance alone.
ROWS_TO_JUDGE_DRIFT = 200
ROWS_TO_JUDGE_UNKNOWN = 30


def drift_in_words(drifts: dict[str, float], scored: int, settings: Scoring) -> str:
    """Of scores that were published."""
    if scored < ROWS_TO_JUDGE_DRIFT:
        return f"Drift is not judged on fewer than {ROWS_TO_JUDGE_DRIFT} rows."
    most = max(drifts, key=drifts.__getitem__)
    return (
        f"The population has not drifted past the limit of {settings.max_drift:g}. On a scale of 0 "
        f"to 1, it differs most from the training data in {most}, by {drifts[most]:.2f}."
    )


def require_no_drift(
    population: str, drifts: dict[str, float], scored: int, unknown: float, settings: Scoring
) -> None:
    beyond = [f"{name} {value:.2f}" for name, value in drifts.items() if value > settings.max_drift]
    if beyond and scored >= ROWS_TO_JUDGE_DRIFT:
        raise Refusal(
            f"'{population}' has drifted from the training data: {', '.join(beyond)}, where "
            f"the limit is {settings.max_drift}, and {unknown:.0%} of its codes or words are "
            "unknown. Nothing is published. Check the source, retrain, or raise "
            "`scoring.max_drift`."
        )


def require_known(predictor: Predictor, population: str, profile: Profile, scored: int) -> None:
    """A model reads an unknown code as no code, and so as good health."""
    if scored < ROWS_TO_JUDGE_UNKNOWN:
        return
    then, now = map(predictor.encoder.unknown_shares, (predictor.profile, profile))
    for what, share in now.items():
        if share > then[what] + predictor.study.scoring.unknown_limit:
            raise Refusal(
                f"In '{population}', {share:.0%} {what}, against {then[what]:.0%} in training, so "
                "the scores would be wrong. Nothing is published. Check the source, retrain on "
                "recent records, or raise `scoring.max_unknown`."
            )
