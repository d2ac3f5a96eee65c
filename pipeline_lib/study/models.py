"""The settings of each model, and the `models` key that lists them."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from pipeline_lib.study.base import OneOrMore, Settings, Share, UnknownName, as_list

ENSEMBLE = "ensemble"
_SWITCH = {"on": 1, "true": 1, "off": 0, "false": 0}
# Each class is weighted by its inverse frequency to this power, so `on` balances them.
ClassWeights = Annotated[
    float, BeforeValidator(lambda power: _SWITCH.get(str(power).lower(), power)), Field(ge=0, le=1)
]
Fraction = Annotated[float, Field(gt=0, le=1)]
End = Literal["head", "tail"]


class ModelSettings(Settings):
    # What tuning tries, unless the study says otherwise.
    SPACE: ClassVar[dict[str, list[Any]]] = {}

    model: str

    def changed(self, changes: Mapping[str, Any]) -> "ModelSettings":
        return _validated(type(self), self.model, self.model_dump() | dict(changes))


class NetworkSettings(ModelSettings):
    epochs: PositiveInt = 40
    patience: PositiveInt = 3
    batch_size: PositiveInt = 512
    optimizer: Literal["adamw", "adamax"] = "adamw"
    learning_rate: PositiveFloat = 0.006
    weight_decay: NonNegativeFloat = 0.3
    dropout: Share = 0.1
    # The weights that are kept are a moving average over about this many epochs.
    averaging: NonNegativeFloat = 1
    class_weights: ClassWeights = 0
    max_gradient: PositiveFloat | None = None
    stop_on: Literal["loss", "macro_f1"] = "loss"


class MlpSettings(NetworkSettings):
    SPACE: ClassVar = {
        "hidden_size": [16, 32, 64],
        "dropout": [0.0, 0.1, 0.2, 0.4],
        "learning_rate": [0.002, 0.006, 0.015],
        "weight_decay": [0.0, 0.05, 0.3],
    }

    hidden_size: PositiveInt = 32


class SliceNetworkSettings(MlpSettings):
    SPACE: ClassVar = MlpSettings.SPACE | {"embedding_size": [8, 16, 32]}

    embedding_size: PositiveInt = 32
    attention_size: PositiveInt = 16


class SavehrSettings(SliceNetworkSettings):
    SPACE: ClassVar = SliceNetworkSettings.SPACE | {"hops": [2, 4, 8]}

    hops: PositiveInt = 2


class LogisticSettings(ModelSettings):
    # Strengths of the L2 penalty to choose from, on held-out patients. 0 turns it off.
    penalties: OneOrMore[NonNegativeFloat] = [3000, 1000, 300, 100, 30, 10, 3, 1]  # noqa: RUF012


class LightgbmSettings(ModelSettings):
    SPACE: ClassVar = {
        "leaves": [4, 8, 16, 31, 63],
        "min_leaf_size": [10, 20, 40, 100, 200],
        "feature_share": [0.1, 0.3, 0.6, 1.0],
        "penalty": [0.0, 1.0, 10.0, 100.0],
        "learning_rate": [0.02, 0.04],
    }

    rounds: PositiveInt = 2000
    patience: PositiveInt = 50
    learning_rate: PositiveFloat = 0.04
    leaves: Annotated[int, Field(gt=1)] = 8
    min_leaf_size: PositiveInt = 40
    feature_share: Fraction = 0.3
    penalty: NonNegativeFloat = 10


class ForestSettings(ModelSettings):
    SPACE: ClassVar = {"min_leaf_size": [3, 10, 30], "feature_share": [0.03, 0.1, 0.2]}

    trees: PositiveInt = 200
    min_leaf_size: PositiveInt = 10
    feature_share: Fraction = 0.1


PAPER = {
    "windows": [7],
    "maps": 100,
    "dropout": 0.5,
    "optimizer": "adamax",
    "batch_size": 64,
    "length": 120,
    "padding": "head",
    "truncation": "tail",
    # What the paper does not have.
    "characters": False,
    "word_dropout": 0,
    "weight_decay": 0,
    "averaging": 0,
    "class_weights": 0,
}


class CnnSettings(NetworkSettings):
    SPACE: ClassVar = {
        "maps": [64, 128, 192],
        "dropout": [0.3, 0.5, 0.7],
        "learning_rate": [0.001, 0.002, 0.004],
    }

    preset: Literal["paper"] | None = None
    windows: OneOrMore[PositiveInt] = [1, 2, 3]  # noqa: RUF012
    maps: PositiveInt = 128
    characters: bool = True
    length: PositiveInt | None = None  # None reads each text whole
    padding: End = "head"
    truncation: End = "tail"
    dropout: Share = 0.5
    word_dropout: Share = 0.15
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 0.002
    weight_decay: NonNegativeFloat = 0.05
    stop_on: Literal["loss", "macro_f1"] = "macro_f1"

    @model_validator(mode="before")
    @classmethod
    def _preset(cls, block: Any) -> Any:
        preset = block.get("preset", cls.model_fields["preset"].default)
        return PAPER | block if preset == "paper" else block


class PaperCnnSettings(CnnSettings):
    preset: Literal["paper"] = "paper"


class SequenceSettings(PaperCnnSettings):
    """The deeper and the recurrent models of the paper's Table 5."""

    windows: Annotated[OneOrMore[PositiveInt], Field(max_length=1)]
    characters: Annotated[bool, Field(le=False)]
    hidden_size: PositiveInt = 100
    max_gradient: PositiveFloat | None = 1


class NgramSettings(ModelSettings):
    SPACE: ClassVar = {"penalty": [0.25, 0.5, 1.0, 2.0, 4.0], "class_weights": [0.0, 0.5]}

    min_patients: PositiveInt = 3  # fewer count as 3
    penalty: PositiveFloat = 1
    class_weights: ClassWeights = 0


def _validated(kind: type[ModelSettings], name: str, block: Any) -> ModelSettings:
    try:
        return kind.model_validate(block)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join([name, *map(str, problem["loc"])])
        raise ValueError(
            f"{place}: {problem.get('ctx', {}).get('error', problem['msg'])}"
        ) from None


def parse_models(listed: Any, known: Mapping[str, type[ModelSettings]]) -> dict[str, ModelSettings]:
    """Reads `all`, or names that each may carry settings: `[logistic, {savehr: {hops: 2}}]`.

    A name of the user's own says which model it is: `{small: {model: savehr, hops: 1}}`.
    """
    models: dict[str, ModelSettings] = {}
    for entry in as_list(list(known) if listed == "all" else listed):
        for name, block in entry.items() if isinstance(entry, dict) else [(str(entry), None)]:
            if not isinstance(block or {}, dict):
                raise ValueError(f"{name}: expected settings, such as {{epochs: 10}}")
            block = {"model": name} | (block or {})
            if str(block["model"]) not in known:
                raise UnknownName("model", str(block["model"]), list(known))
            if name in models or (name == ENSEMBLE) != (block["model"] == ENSEMBLE):
                raise ValueError(
                    f"the name '{name}' is listed twice, or is not free for this model"
                )
            models[name] = _validated(known[block["model"]], name, block)
    if not models:
        raise ValueError("list at least one model")
    if ENSEMBLE in models and len(models) < 3:
        raise ValueError("an ensemble needs at least two other models")
    return models
