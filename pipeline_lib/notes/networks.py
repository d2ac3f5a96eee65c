"""The notes networks as learners."""

import numpy as np
import torch
from torch import nn

from pipeline_lib.notes.cnn import TextCnn, WordMatrix
from pipeline_lib.notes.features import FIRST_WORD, Documents
from pipeline_lib.training.network import NetworkLearner

# The spread of the vectors that fine-tuning starts from, whatever the corpus made of them.
VECTOR_SCALE = 0.2


class CnnLearner(NetworkLearner):
    def new_network(self) -> nn.Module:
        vectors = self.encoder.vectors
        if len(vectors):
            vectors = vectors * (VECTOR_SCALE / vectors.std())
        vectors = np.pad(vectors, [(FIRST_WORD, 0), (0, 0)])
        shape = self.settings.model_dump(include={"window", "maps", "dropout"})
        return TextCnn(vectors, len(self.encoder.classes), **shape)

    def batches(self, inputs: Documents, device: torch.device) -> WordMatrix:
        return WordMatrix(inputs.matrix(max(self.settings.length, self.settings.window)), device)
