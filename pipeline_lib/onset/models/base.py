"""What a model file defines. It imports its library on use, since reading a study imports it."""

from abc import abstractmethod

from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.vocabulary import Vocabulary
from pipeline_lib.serving.user_models import UserModel
from pipeline_lib.study.models import ModelSettings
from pipeline_lib.training.learner import Learner


class OnsetModel(ModelSettings):
    @abstractmethod
    def learner(self, encoder: Vocabulary) -> Learner[Histories]: ...


def new_learner(settings: ModelSettings, encoder: Vocabulary) -> Learner[Histories]:
    assert isinstance(settings, OnsetModel | UserModel)
    return settings.learner(encoder)
