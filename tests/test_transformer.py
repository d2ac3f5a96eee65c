"""The pretrained encoder in the loop. A GPU host with transformers can run this file:

python -m pytest --noconftest tests/test_transformer.py
"""

from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch

from pipeline_lib.errors import InputError
from pipeline_lib.notes.models import transformer
from pipeline_lib.notes.models.pretrained import Pretrained
from pipeline_lib.notes.models.transformer import WindowedEncoder, Windows
from pipeline_lib.training import loop, trainer
from pipeline_lib.training.trainer import LabelledBatches, Schedule, Trainer
from tests.test_networks import NO_GPU, Curves
from tests.tiny_encoder import write_encoder

FILLER, SIGNS = "患儿今日精神尚可饮食睡眠如常", "咳泻"
SCHEDULE = {"patience": 9, "batch_size": 16, "optimizer": "adamw", "learning_rate": 0.004}
each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_GPU)])


@pytest.fixture
def folder(tmp_path):
    return write_encoder(tmp_path, FILLER + SIGNS + ",")


def fetched(folder, device, layers=None):
    pretrained, encoder = Pretrained.fetch(folder, layers, 16)
    torch.manual_seed(0)
    network = WindowedEncoder(encoder, 32, 2, 0.1).to(device)
    return network, lambda texts: Windows(pretrained.windows(texts), torch.device(device))


def long_notes(count, seed):
    """Only the last character tells the label, some windows in."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=count)
    starts = ["".join(rng.choice(list(FILLER), rng.integers(20, 50))) for _ in labels]
    return [start + SIGNS[label] for start, label in zip(starts, labels, strict=True)], labels


@pytest.mark.parametrize(
    ("device", "half"),
    [
        ("cpu", None),
        pytest.param("cuda", torch.bfloat16, marks=NO_GPU),
        pytest.param("cuda", torch.float16, marks=NO_GPU),
    ],
)
def test_it_learns_from_the_last_window_of_a_long_note(folder, device, half, monkeypatch):
    monkeypatch.setattr(trainer, "_half_precision", lambda: half)
    network, windows = fetched(folder, device)
    (texts, labels), (others, truth) = long_notes(200, 0), long_notes(60, 1)
    training, held_out = LabelledBatches(windows(texts), labels), windows(others)
    types = set()
    network.output.register_forward_hook(lambda *call: types.add(call[-1].dtype))
    schedule = Schedule(4, **SCHEDULE, warmup=0.1, mixed_precision=True, max_gradient=1)
    loop.train(network, training, LabelledBatches(held_out, truth), schedule, 0, Curves())
    assert (loop.predict(network, held_out).argmax(axis=1) == truth).mean() > 0.95
    assert types == {half or torch.float32, torch.float32}


@each_device
def test_a_notes_result_does_not_depend_on_its_batch(folder, device):
    network, windows = fetched(folder, device)
    texts = [*long_notes(5, 0)[0], "咳", " ", "unknown"]
    alone = np.concatenate([loop.predict(network, windows([text])) for text in texts])
    np.testing.assert_allclose(loop.predict(network, windows(texts)), alone, atol=1e-5)


@each_device
def test_passes_that_keep_no_activations_give_the_same_gradients(folder, device, monkeypatch):
    network, windows = fetched(folder, device)
    monkeypatch.setitem(transformer.TOKENS_IN_A_PASS, device, 64)
    batch, gradients = windows(long_notes(8, 0)[0]).take(torch.arange(8), ()), []
    for kept in (100, 100_000):
        monkeypatch.setitem(transformer.TOKENS_KEPT, device, kept)
        own = deepcopy(network).train()
        torch.manual_seed(0)
        own(*batch).square().sum().backward()
        gradients.append([p.grad for p in own.parameters() if p.grad is not None])
    torch.testing.assert_close(*gradients)


def test_the_rate_rises_and_then_falls_to_nothing(folder):
    network, windows = fetched(folder, "cpu")
    texts, labels = long_notes(160, 0)
    own = Trainer(
        network, LabelledBatches(windows(texts), labels), Schedule(2, **SCHEDULE, warmup=0.25)
    )
    rates = []
    own.step = lambda *_: rates.append(own.optimizer.param_groups[0]["lr"])
    own.epoch(1), own.epoch(2)
    expected = np.interp((np.arange(32) + 0.5) / 32, [0, 0.25, 1], [0, 0.004, 0])
    np.testing.assert_allclose(rates, expected)


def test_a_resumed_run_is_the_same_run(folder):
    texts, labels = long_notes(40, 0)

    def run(curves):
        network, windows = fetched(folder, "cpu")
        examples = LabelledBatches(windows(texts), labels)
        loop.train(network, examples, examples, Schedule(2, **SCHEDULE, warmup=0.1), 0, curves)
        return curves.losses

    with pytest.raises(KeyboardInterrupt):
        run(killed := Curves(dies_after=1))
    assert run(Curves(killed.checkpoint)) == run(Curves())


def test_layers_keeps_the_first_ones(folder):
    whole, first = (fetched(folder, "cpu", layers)[0].state_dict() for layers in (None, 1))
    assert {name for name in whole if "layer.1" not in name} == set(first)
    torch.testing.assert_close(first, {name: whole[name] for name in first})
    with pytest.raises(InputError, match=r"`layers` is 3, and .* has 2"):
        fetched(folder, "cpu", 3)


@pytest.mark.parametrize("lost", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_folder_that_lacks_a_file_is_refused(folder, lost):
    Path(folder, lost).unlink()
    with pytest.raises(InputError, match="The encoder"):
        fetched(folder, "cpu")


def test_weights_that_are_missing_are_not_made_up(folder):
    config = Path(folder, "config.json")
    config.write_text(config.read_text().replace('hidden_layers": 2', 'hidden_layers": 3'))
    with pytest.raises(InputError, match="lacks weights"):
        fetched(folder, "cpu")
