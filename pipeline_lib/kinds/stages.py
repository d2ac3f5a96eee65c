"""Each kind's parts of the workflow. They are imported on use, to keep commands quick to start."""

from typing import TYPE_CHECKING, cast

from pipeline_lib.interfaces.builder import Builder
from pipeline_lib.interfaces.evaluator import Evaluator
from pipeline_lib.interfaces.follow_up import FollowUp
from pipeline_lib.interfaces.scorer import Scorer
from pipeline_lib.interfaces.training_data import TrainingData
from pipeline_lib.kinds.serving import of_its_kind
from pipeline_lib.notes.study import NotesStudy
from pipeline_lib.onset.predictor import OnsetPredictor
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Tables
from pipeline_lib.serving.predictor import Predictor
from pipeline_lib.study.base import BaseStudy

if TYPE_CHECKING:
    from pipeline_lib.report.results import Report, RunResults


def builder_for(study: BaseStudy) -> Builder:
    if isinstance(study, OnsetStudy):
        from pipeline_lib.onset.builder import OnsetBuilder

        return OnsetBuilder(study)
    from pipeline_lib.notes.builder import NotesBuilder

    assert isinstance(study, NotesStudy)
    return NotesBuilder(study)


def training_data_for(study: BaseStudy, tables: Tables, encoder_folder: AnyPath) -> TrainingData:
    if isinstance(study, OnsetStudy):
        from pipeline_lib.onset.features.samples import sampled
        from pipeline_lib.onset.training_data import OnsetTrainingData

        return cast(TrainingData, OnsetTrainingData(study, sampled(tables), encoder_folder))
    from pipeline_lib.notes.training_data import NotesTrainingData

    assert isinstance(study, NotesStudy)
    return cast(TrainingData, NotesTrainingData(study, tables, encoder_folder))


def evaluator_for(predictor: Predictor) -> Evaluator:
    if isinstance(own := of_its_kind(predictor), OnsetPredictor):
        from pipeline_lib.onset.evaluator import OnsetEvaluator

        return OnsetEvaluator(own)
    from pipeline_lib.notes.evaluator import NotesEvaluator

    return NotesEvaluator(own)


def scorer_for(predictor: Predictor) -> Scorer:
    if isinstance(own := of_its_kind(predictor), OnsetPredictor):
        from pipeline_lib.onset.scorer import OnsetScorer

        return OnsetScorer(own)
    from pipeline_lib.notes.scorer import NotesScorer

    return NotesScorer(own)


def follow_up_for(study: BaseStudy) -> FollowUp:
    if isinstance(study, OnsetStudy):
        from pipeline_lib.onset.follow_up import OnsetFollowUp

        return OnsetFollowUp()
    from pipeline_lib.notes.follow_up import NotesFollowUp

    return NotesFollowUp()


def report_of(results: "RunResults") -> "Report":
    if isinstance(results.model.study, OnsetStudy):
        from pipeline_lib.onset.report import page as onset

        return onset.report(cast(onset.OnsetResults, results))
    from pipeline_lib.notes.report import page as notes

    return notes.report(cast(notes.NotesResults, results))
