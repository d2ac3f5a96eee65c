"""The networks and the loop. This file needs only torch and numpy, so a bare GPU host can run it:

python -m pytest --noconftest tests/test_networks.py
"""

import subprocess
import sys

import numpy as np
import pytest
import torch

from pipeline_lib.notes.cnn import TextCnn, WordMatrix
from pipeline_lib.onset.savehr import Bags, Savehr
from pipeline_lib.training import loop
from tests import plain_networks

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NO_GPU)])
def device(request):
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    return torch.device(request.param)


class Curves:
    def __init__(self):
        self.losses = []

    def track(self, steps, label):
        return steps

    def record(self, step, train_loss, held_out_loss):
        self.losses.append(held_out_loss)


def random_bags(patients, device, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.integers(30, size=(patients, 4, 9))
    counts = rng.integers(1, 5, features.shape) * (
        np.arange(9) < rng.integers(1, 10, (patients, 4, 1))
    )
    offsets = np.append(0, (counts > 0).sum(axis=2).cumsum())
    return features, counts, Bags(offsets, features[counts > 0], counts[counts > 0], 4, device)


def assert_same_outputs_and_gradients(network, fast, plain):
    torch.testing.assert_close(fast, plain, atol=1e-5, rtol=1e-4)
    gradients = [
        torch.autograd.grad(out.square().sum(), list(network.parameters())) for out in (fast, plain)
    ]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


def test_savehr_is_the_papers_equations(device):
    features, counts, bags = random_bags(20, device)
    network = Savehr(30, 8, 6, 3, 5, dropout=0).to(device)
    torch.nn.init.normal_(network.self_attention.embedding)
    rows = [7, 0, 19, 7]
    padded = (torch.tensor(part[rows], device=device) for part in (features, counts))
    fast = network(*bags[torch.tensor(rows, device=device)])
    assert_same_outputs_and_gradients(network, fast, plain_networks.savehr(network, *padded))


@pytest.mark.parametrize("longest", [3, 36, 40])
def test_the_cnn_is_a_convolution_over_the_padded_matrix(device, longest):
    rng = np.random.default_rng(0)
    vectors = np.pad(rng.normal(size=(49, 8)).astype(np.float32), [(1, 0), (0, 0)])
    sizes = np.array([1, 2, longest, longest - 1])
    words = rng.integers(1, 50, (4, 40)) * (np.arange(40) >= 40 - sizes[:, None])
    network = TextCnn(vectors, 3, window=7, maps=10, dropout=0).to(device)
    (batch,) = WordMatrix(words, device)[torch.arange(4, device=device)]
    assert_same_outputs_and_gradients(network, network(batch), plain_networks.cnn(network, batch))


def test_the_loop_learns_stops_early_and_keeps_its_best_epoch(device):
    def examples(seed):
        features, counts, bags = random_bags(600, device, seed)
        planted = ((features == 3) & (counts > 0)).any(axis=(1, 2))
        return bags, (planted ^ (np.random.default_rng(seed).random(600) < 0.1)).astype(np.int64)

    network, curves, held_out = Savehr(30, 8, 8, 2, 8, 0).to(device), Curves(), examples(1)
    loop.train(
        network, examples(0), held_out, loop.Schedule(200, 4, 32, "adamw", 0.02, 0), 0, curves
    )
    logits = torch.tensor(loop.predict(network, held_out[0]))
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(held_out[1]))
    assert loss == pytest.approx(min(curves.losses))
    assert len(curves.losses) == np.argmin(curves.losses) + 1 + 4
    assert (logits.argmax(dim=1).numpy() == held_out[1]).mean() > 0.8


def test_networks_import_nothing_that_a_gpu_host_lacks():
    code = (
        "import sys, pipeline_lib.onset.savehr, pipeline_lib.notes.cnn\n"
        "import pipeline_lib.training.loop\n"
        "print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pyspark", "mlflow", "airflow", "gensim", "pydantic", "scipy"} & set(imported)
