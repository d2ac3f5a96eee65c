"""The scores of a run's models on its evaluation sets, with nothing predicted twice."""

from collections.abc import Mapping

from pipeline_lib.evaluation.assessment import EvaluationSet
from pipeline_lib.evaluation.metrics import Scores
from pipeline_lib.serving.predictor import Predictor, probabilities_of


def scores_on(
    sets: Mapping[str, EvaluationSet], predictors: Mapping[str, Predictor]
) -> dict[str, dict[str, Scores]]:
    """By set and model."""
    scores: dict[str, dict[str, Scores]] = {}
    for name, tested in sets.items():
        examples = tested.examples
        if tested.part_of:
            whole, rows = tested.part_of
            found = {model: own.probabilities[rows] for model, own in scores[whole].items()}
        else:
            found = probabilities_of(predictors, examples.inputs)
        scores[name] = {
            model: predictor.encoder.scores(examples.labels, found[model], examples.weights)
            for model, predictor in predictors.items()
        }
    return scores
