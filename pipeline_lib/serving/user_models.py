"""The settings of the user's own models, which serve both kinds of study."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar, Literal

from pydantic import ConfigDict, NonNegativeFloat, PositiveFloat, PositiveInt

from pipeline_lib.interfaces.encoder import Encoder
from pipeline_lib.study.models import ModelSettings, NetworkSettings
from pipeline_lib.training.examples import InputsT
from pipeline_lib.training.learner import Learner
from pipeline_lib.training.plugins import Family, family_of

_WORDS = {"true": True, "True": True, "false": False, "False": False, "None": None}


class UserModel(ModelSettings):
    """Keys that are not ours go to the user's factory."""

    model_config = ConfigDict(extra="allow")
    HEEDS_WEIGHTS: ClassVar = False  # not every estimator does

    plugin: Family

    @classmethod
    def _checked(cls, block: dict[str, Any]) -> dict[str, Any]:
        ours = {k: v for k, v in block.items() if k in cls.model_fields and v is not None}
        return ours | {k: _typed(v) for k, v in block.items() if k not in cls.model_fields}

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @abstractmethod
    def learner(self, encoder: Encoder[InputsT]) -> Learner[InputsT]: ...


class UserClassifier(UserModel):
    plugin: Literal["classifier"] = "classifier"
    stores_rows: bool = False  # lets a model such as k nearest neighbours take patients to MLflow

    def learner(self, encoder: Encoder[InputsT]) -> Learner[InputsT]:
        from pipeline_lib.training.classifier import ClassifierLearner

        return ClassifierLearner(
            self.model, self.parameters, encoder.matrix, len(encoder.classes), self.stores_rows
        )


class UserNetwork(UserModel, NetworkSettings):
    model_config = ConfigDict(extra="allow")  # or else the last base's wins

    plugin: Literal["network"] = "network"
    patience: PositiveInt = 5
    learning_rate: PositiveFloat = 0.001
    weight_decay: NonNegativeFloat = 0.01
    averaging: NonNegativeFloat = 0

    def learner(self, encoder: Encoder[InputsT]) -> Learner[InputsT]:
        from pipeline_lib.serving.user_network import user_network_learner

        return user_network_learner(self, self.parameters, encoder)


def user_settings(block: Mapping[str, Any]) -> type[ModelSettings] | None:
    """A stored study says which family a model is of, and so opens where that is not installed."""
    family = block.get("plugin") or family_of(str(block["model"]))
    settings: dict[Any, type[ModelSettings]] = {
        "classifier": UserClassifier,
        "network": UserNetwork,
    }
    return settings.get(str(family))


def _typed(value: Any) -> Any:
    """A study file's scalars are all text."""
    if isinstance(value, dict):
        return {_typed(key): _typed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    if not isinstance(value, str):
        return value
    for number in (int, float) if value[-1:].isdigit() else ():
        with suppress(ValueError):
            return number(value)
    return _WORDS.get(value, value)
