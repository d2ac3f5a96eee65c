"""The settings that models share, and the `models` key that lists them."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from pipeline_lib.study.settings import Settings, UnknownName, as_list

ENSEMBLE, AGE_AND_SEX = "ensemble", "age_sex"
_SWITCH = {"on": 1, "true": 1, "off": 0, "false": 0}
# Each class is weighted by its inverse frequency to this power, so `on` balances them.
ClassWeights = Annotated[
    float, BeforeValidator(lambda power: _SWITCH.get(str(power).lower(), power)), Field(ge=0, le=1)
]
Fraction = Annotated[float, Field(gt=0, le=1)]


class ModelSettings(Settings):
    # What tuning tries, unless the study says otherwise.
    SPACE: ClassVar[dict[str, list[Any]]] = {}
    IS_EXTRA: ClassVar[bool] = False  # it needs a download, and so is not among `all`
    IS_COSTLY: ClassVar[bool] = False  # to fit, to store and to run
    HEEDS_WEIGHTS: ClassVar[bool] = True  # and so can be fitted on a weighted sample

    model: str

    @property
    def has_auxiliary_tasks(self) -> bool:
        """An ensemble leans to such a model where cases are too few to judge its members by."""
        return False

    def changed(self, changes: Mapping[str, Any]) -> Self:
        return _validated(type(self), self.model, self.model_dump() | dict(changes))


class NetworkSettings(ModelSettings):
    epochs: PositiveInt = 40
    patience: PositiveInt = 3
    min_epochs: PositiveInt = 1
    batch_size: PositiveInt = 512
    optimizer: Literal["adamw", "adamax"] = "adamw"
    learning_rate: PositiveFloat = 0.006
    weight_decay: NonNegativeFloat = 0.3
    # The weights that are kept are a moving average over about this many epochs.
    averaging: NonNegativeFloat = 1
    class_weights: ClassWeights = 0
    max_gradient: PositiveFloat | None = None
    stop_on: Literal["loss", "macro_f1"] = "loss"


M = TypeVar("M", bound=ModelSettings)


def _validated(kind: type[M], name: str, block: Any) -> M:
    try:
        return kind.model_validate(block)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join([name, *map(str, problem["loc"])])
        raise ValueError(
            f"{place}: {problem.get('ctx', {}).get('error', problem['msg'])}"
        ) from None


def parse_models(
    listed: Any,
    known: Mapping[str, type[ModelSettings]],
    users_own: Callable[[Mapping[str, Any]], type[ModelSettings] | None],
) -> dict[str, ModelSettings]:
    """Reads `all`, or names that each may carry settings: `[logistic, {savehr: {hops: 2}}]`.

    A name of the user's own says which model it is: `{small: {model: savehr, hops: 1}}`.
    """
    models: dict[str, ModelSettings] = {}
    every = [name for name, settings in known.items() if not settings.IS_EXTRA]
    for entry in as_list(every if listed == "all" else listed):
        for name, block in entry.items() if isinstance(entry, dict) else [(str(entry), None)]:
            if not isinstance(block or {}, dict):
                raise ValueError(f"{name}: expected settings, such as {{epochs: 10}}")
            block = {"model": name} | (block or {})
            built_in = None if "plugin" in block else known.get(str(block["model"]))
            if not (settings := built_in or users_own(block)):
                raise UnknownName("model", str(block["model"]), list(known))
            if name in models or (name == ENSEMBLE) != (block["model"] == ENSEMBLE):
                raise ValueError(
                    f"the name '{name}' is listed twice, or is not free for this model"
                )
            models[name] = _validated(settings, name, block)
    if not models:
        raise ValueError("list at least one model")
    if ENSEMBLE in models and len(models) < 3:
        raise ValueError("an ensemble needs at least two other models")
    return models
