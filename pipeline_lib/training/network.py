"""Makes a learner of any PyTorch network."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, fields

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from pipeline_lib.device import chosen_device, device_name
from pipeline_lib.errors import InputError
from pipeline_lib.study.models import NetworkSettings
from pipeline_lib.training import loop
from pipeline_lib.training.batches import Batches
from pipeline_lib.training.examples import Examples, InputsT
from pipeline_lib.training.learner import Learner
from pipeline_lib.training.monitor import Monitor
from pipeline_lib.training.randomness import SEEDING
from pipeline_lib.training.trainer import LabelledBatches, Schedule


@dataclass
class NetworkLearner(Learner[InputsT]):
    settings: NetworkSettings
    new_network: Callable[[], nn.Module]  # untrained, with a last layer called `output`
    batches: Callable[[InputsT, torch.device], Batches]
    adapt: Callable[[nn.Module, Examples[InputsT]], None] | None = None  # before training

    @property
    def device(self) -> str:
        return device_name()

    @contextmanager
    def fold_map(self, folds: int) -> Iterator[Callable]:
        """These networks are too small to keep two cores busy, so each fold gets cores of its own.

        On a GPU they take turns, since only one graph can be recorded at a time.
        """
        cores = torch.get_num_threads()
        if folds < 2 or cores < 2 or chosen_device().type != "cpu":
            yield map
            return
        # One thread more than cores, or the last of five folds would leave a core idle.
        threads, each = min(folds, cores + 1), max(cores // folds, 1)
        try:
            with ThreadPoolExecutor(threads, "fold", torch.set_num_threads, (each,)) as pool:
                yield pool.map
        finally:
            torch.set_num_threads(cores)

    def fit(
        self, train: Examples[InputsT], held_out: Examples[InputsT], seed: int, monitor: Monitor
    ) -> None:
        device = chosen_device()
        with SEEDING:
            torch.manual_seed(seed)
            self.network = self.new_network().to(device)
        if self.adapt:
            self.adapt(self.network, train)
        schedule = self.settings.model_dump(include={field.name for field in fields(Schedule)})
        training, stopping = (
            LabelledBatches(self.batches(e.inputs, device), e.labels, e.weights, e.auxiliary)
            for e in (train, held_out)
        )
        try:
            loop.train(self.network, training, stopping, Schedule(**schedule), seed, monitor)
        except FloatingPointError as error:
            raise InputError(f"Training failed: {error}.") from None

    def logits(self, inputs: InputsT) -> np.ndarray:
        device = next(self.network.parameters()).device
        return loop.predict(self.network, self.batches(inputs, device))

    def to_bytes(self) -> bytes:
        return safetensors.torch.save(self._tensors())

    def _tensors(self) -> dict[str, Tensor]:
        # Copies, because cuDNN keeps a GRU's weights as views of one buffer.
        return {name: value.cpu().clone() for name, value in self.network.state_dict().items()}

    def load(self, content: bytes) -> None:
        tensors = safetensors.torch.load(content)
        self.network = self._network_for(tensors)
        self.network.load_state_dict(tensors)
        self.network.to(chosen_device())

    def _network_for(self, tensors: dict[str, Tensor]) -> nn.Module:
        return self.new_network()


class LearnerInTurns(NetworkLearner[InputsT]):
    @contextmanager
    def fold_map(self, folds: int) -> Iterator[Callable]:
        """torch's own dropout draws from one generator, which threads would share."""
        yield map
