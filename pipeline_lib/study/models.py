"""The settings of each model, and the `models` key that lists them."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt, ValidationError
from pydantic.types import NonNegativeFloat

from pipeline_lib.study.base import OneOrMore, Settings, Share, UnknownName, as_list

ENSEMBLE = "ensemble"


class NetworkSettings(Settings):
    epochs: PositiveInt = 30
    patience: PositiveInt = 3
    batch_size: PositiveInt = 256
    optimizer: Literal["adamw", "adamax"] = "adamw"
    learning_rate: PositiveFloat = 0.003
    weight_decay: NonNegativeFloat = 0.0


class SavehrSettings(NetworkSettings):
    embedding_size: PositiveInt = 16
    attention_size: PositiveInt = 16
    hops: PositiveInt = 4
    hidden_size: PositiveInt = 32
    dropout: Share = 0.2
    weight_decay: NonNegativeFloat = 0.05


class LogisticSettings(Settings):
    # Strengths of the L2 penalty to choose from, on held-out patients.
    penalties: OneOrMore[PositiveFloat] = [3000, 1000, 300, 100, 30, 10, 3, 1]  # noqa: RUF012


class LightgbmSettings(Settings):
    rounds: PositiveInt = 2000
    patience: PositiveInt = 50
    learning_rate: PositiveFloat = 0.04
    leaves: PositiveInt = 8
    min_leaf_size: PositiveInt = 40
    feature_share: PositiveFloat = 0.3
    penalty: NonNegativeFloat = 10


class CnnSettings(NetworkSettings):
    window: PositiveInt = 7
    maps: PositiveInt = 100
    dropout: Share = 0.5
    length: PositiveInt = 120
    batch_size: PositiveInt = 64
    optimizer: Literal["adamw", "adamax"] = "adamax"


class NgramSettings(Settings):
    min_texts: PositiveInt = 2
    penalty: PositiveFloat = 2


class EnsembleSettings(Settings):
    """An ensemble's weights are fitted, so it has nothing to set."""


def parse_models(listed: Any, known: Mapping[str, type[Settings]]) -> dict[str, Settings]:
    """Reads `all`, or names that each may carry settings: `[logistic, {savehr: {hops: 2}}]`."""
    models: dict[str, Settings] = {}
    for entry in as_list(list(known) if listed == "all" else listed):
        for name, block in entry.items() if isinstance(entry, dict) else [(str(entry), None)]:
            if name not in known:
                raise UnknownName("model", name, list(known))
            if name in models:
                raise ValueError(f"the model '{name}' is listed twice")
            try:
                models[name] = known[name].model_validate(block or {})
            except ValidationError as error:
                problem = error.errors()[0]
                place = ".".join([name, *map(str, problem["loc"])])
                cause = problem.get("ctx", {}).get("error", problem["msg"])
                raise ValueError(f"{place}: {cause}") from None
    if not models:
        raise ValueError("list at least one model")
    if ENSEMBLE in models and len(models) < 3:
        raise ValueError("an ensemble needs at least two other models")
    return models
