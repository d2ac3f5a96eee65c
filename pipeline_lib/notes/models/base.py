"""What a model file defines. It imports its library on use, since reading a study imports it."""

from abc import abstractmethod

from pipeline_lib.notes.features.lexicon import Documents, Lexicon
from pipeline_lib.serving.user_models import UserModel
from pipeline_lib.study.models import ModelSettings
from pipeline_lib.training.learner import Learner


class NotesModel(ModelSettings):
    @abstractmethod
    def learner(self, encoder: Lexicon) -> Learner[Documents]: ...


def new_learner(settings: ModelSettings, encoder: Lexicon) -> Learner[Documents]:
    assert isinstance(settings, NotesModel | UserModel)
    return settings.learner(encoder)
