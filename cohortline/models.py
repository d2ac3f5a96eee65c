"""Models of your own, which a study can then name under `models`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pipeline_lib.errors import InputError
from pipeline_lib.notes.models import registry as notes
from pipeline_lib.onset.models import registry as onset
from pipeline_lib.training.plugins import REGISTERED, Family

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from torch import nn


def register_classifier(
    name: str, classifier: "BaseEstimator | Callable[..., BaseEstimator]"
) -> None:
    """Adds a scikit-learn classifier: an estimator, its class, or a function that makes one.

    It is fitted on the matrix of `Study.features`, with the study's settings for it as parameters.
    """
    if not callable(classifier) and not hasattr(classifier, "fit"):
        raise InputError(f"'{name}' must be an estimator, or a class or function that makes one.")
    _register(name, "classifier", classifier)


def register_network(name: str, factory: "Callable[..., nn.Module]") -> None:
    """Adds a torch module, made by `factory(features=..., classes=..., **settings)`.

    The module maps [batch, features] to logits. If the factory also takes `slices`, the module gets
    [batch, slices, features] of log(1 + count), the oldest slice first.
    """
    if not callable(factory) or (hasattr(factory, "forward") and not isinstance(factory, type)):
        raise InputError(f"'{name}' must be a module's class, or a function that makes a module.")
    _register(name, "network", factory)


def _register(name: str, family: Family, plugin: Any) -> None:
    if name in onset.MODELS or name in notes.MODELS:
        raise InputError(f"'{name}' is the name of one of Cohortline's models. Choose another.")
    REGISTERED[name] = family, plugin
