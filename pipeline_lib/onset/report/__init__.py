"""The pages of an onset study: the figures here, and the layout and the prose in `templates`."""

from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.predictor import OnsetPredictor
from pipeline_lib.report.results import RunResults

OnsetResults = RunResults[OnsetPredictor, Histories]
