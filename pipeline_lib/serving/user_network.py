"""Makes a learner of the user's own torch module, which gets dense tensors."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from pipeline_lib.errors import InputError
from pipeline_lib.interfaces.encoder import Encoder
from pipeline_lib.study.models import NetworkSettings
from pipeline_lib.training.bags import Bags
from pipeline_lib.training.examples import InputsT
from pipeline_lib.training.network import LearnerInTurns, NetworkLearner
from pipeline_lib.training.plugins import load_plugin


class _Dense(nn.Module):
    """Spreads the bags out for the module. `output` lets training start at the prevalence."""

    def __init__(self, module: nn.Module, features: int, classes: int, by_slice: bool) -> None:
        super().__init__()
        self.module, self.features, self.by_slice = module, features, by_slice
        self.output = nn.ParameterDict({"bias": torch.zeros(classes)})

    def forward(self, features: Tensor, values: Tensor, starts: Tensor) -> Tensor:
        entries = torch.arange(len(features), device=features.device)
        bags = torch.bucketize(entries, starts.flatten(), right=True) - 1
        dense = values.new_zeros(starts.numel() * self.features)
        dense = dense.index_add_(0, bags * self.features + features, values).view(*starts.shape, -1)
        logits = self.module(dense if self.by_slice else dense[:, 0]).view(len(starts), -1)
        if logits.shape[1] == 1:  # the log odds of the second class
            logits = nn.functional.pad(logits, (1, 0))
        if logits.shape[1] != len(bias := self.output["bias"]):
            raise InputError(f"The network gives {logits.shape[1]} logits for {len(bias)} classes.")
        return logits + bias


def user_network_learner(
    settings: NetworkSettings, parameters: dict[str, Any], encoder: Encoder[InputsT]
) -> NetworkLearner[InputsT]:
    factory = load_plugin(settings.model, "network")
    sizes = {"features": len(encoder.feature_names), "classes": len(encoder.classes)}
    if by_slice := "slices" in inspect.signature(factory).parameters:
        sizes["slices"], sizes["features"] = encoder.slice_shape

    def new_network() -> nn.Module:
        try:
            module = factory(**sizes, **parameters)
        except TypeError as error:
            raise InputError(
                f"The model '{settings.model}' cannot be made from `features`, `classes` and its "
                f"settings: {error}"
            ) from error
        return _Dense(module, sizes["features"], sizes["classes"], by_slice)

    def batches(inputs: InputsT, device: torch.device) -> Bags:
        rows = encoder.slice_matrix(inputs) if by_slice else encoder.matrix(inputs)
        return Bags(rows.indptr, rows.indices, rows.data, sizes.get("slices", 1), device)

    return LearnerInTurns(settings, new_network, batches)
