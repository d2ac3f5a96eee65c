"""The networks and the loop. This file needs only torch and numpy, so a bare GPU host can run it:

python -m pytest --noconftest tests/test_networks.py
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch

from pipeline_lib.device import chosen_device
from pipeline_lib.errors import InputError
from pipeline_lib.notes.models import cnn, pooling
from pipeline_lib.notes.models.batches import Layout, Texts
from pipeline_lib.notes.models.cnn import TextCnn
from pipeline_lib.notes.models.sequence import SequenceNetwork
from pipeline_lib.onset.models.savehr import Savehr
from pipeline_lib.onset.models.slice_networks import SliceNetwork
from pipeline_lib.onset.models.wide_savehr import WideSavehr
from pipeline_lib.training import batches, loop
from pipeline_lib.training.bags import Bags
from pipeline_lib.training.randomness import Dropout, reseed
from pipeline_lib.training.trainer import LabelledBatches, Schedule, Trainer
from tests import plain_networks

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(params=["cpu", "cpu with a GPU's shapes", pytest.param("cuda", marks=NO_GPU)])
def device(request, monkeypatch):
    if "GPU" in request.param:
        for module in (batches, cnn, pooling):
            monkeypatch.setattr(module, "needs_static_shapes", lambda device: True)
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    return torch.device(request.param.split()[0])


def batch(inputs, rows):
    rows = np.array(rows)
    return inputs.take(torch.tensor(rows, device=inputs.device), inputs.sizes(rows))


class Curves:
    def __init__(self, checkpoint=None, dies_after=None):
        self.losses, self.epochs_run = [], 0
        self.checkpoint, self.dies_after = checkpoint, dies_after

    def track(self, steps, label):
        self.epochs_run += 1
        return steps

    def record(self, step, train_loss, held_out_loss):
        self.losses.append(held_out_loss)
        if step == self.dies_after:
            raise KeyboardInterrupt

    def save_checkpoint(self, checkpoint):
        self.checkpoint = checkpoint()

    def load_checkpoint(self):
        return self.checkpoint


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
        torch.autograd.grad(out.square().sum(), list(network.parameters()), materialize_grads=True)
        for out in (fast, plain)
    ]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


def test_savehr_is_the_papers_equations(device):
    features, counts, bags = random_bags(20, device)
    network = Savehr(30, 8, 6, 3, 5, dropout=0).to(device)
    torch.nn.init.normal_(network.self_attention.embedding)
    rows = [7, 0, 19, 7]
    padded = (torch.tensor(part[rows], device=device) for part in (features, counts))
    fast = network(*batch(bags, rows))
    assert_same_outputs_and_gradients(network, fast, plain_networks.savehr(network, *padded))


def test_attention_is_a_softmax_over_each_bag(device):
    features, counts, bags = random_bags(5, device)
    network = Savehr(30, 8, 6, 3, 5, dropout=0).to(device)
    torch.nn.init.normal_(network.self_attention.embedding)
    weights, slices = network.attention(
        *bags.take(torch.arange(5, device=device), ((counts > 0).sum(),))
    )
    padded = [torch.tensor(part, device=device) for part in (features, counts)]
    plain = plain_networks.attention(
        network, network.self_attention.embedding[padded[0]], padded[1]
    )
    torch.testing.assert_close(weights, plain[padded[1] > 0])
    torch.testing.assert_close(slices.sum(dim=1), torch.ones(5, device=device))


def random_texts(sizes, layout, device):
    words = np.random.default_rng(0).integers(1, 50, sum(sizes))
    return Texts([(np.cumsum([0, *sizes]), words)], layout, device)


VECTORS = np.pad(np.random.default_rng(0).normal(size=(49, 8)).astype(np.float32), [(1, 0), (0, 0)])


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        (Layout(3, pad_head=True, cut_head=False, margin=0), [[0, 0, 1], [2, 3, 4]]),
        (Layout(3, pad_head=False, cut_head=True, margin=0), [[1, 0, 0], [3, 4, 5]]),
        (Layout(None, True, False, margin=1), [[0, 1, 0, 0, 0, 0], [0, 2, 3, 4, 5, 0]]),
    ],
)
def test_padding_and_truncation(layout, expected):
    texts = Texts([(np.array([0, 1, 5]), np.arange(1, 6))], layout, torch.device("cpu"))
    assert batch(texts, [0, 1])[0].tolist() == expected


@pytest.mark.parametrize("pad_head", [True, False])
@pytest.mark.parametrize("length", [7, 9, 14, 15, 40, 41, None])
def test_the_cnn_is_a_convolution_over_the_padded_matrix(device, length, pad_head):
    texts = random_texts([1, 0, 2, 33, 36, 40, 55], Layout(length, pad_head, False, 7), device)
    network = TextCnn([VECTORS], 3, windows=[1, 7], maps=10, dropout=0).to(device)
    [words] = batch(texts, range(7))
    assert_same_outputs_and_gradients(network, network(words), plain_networks.cnn(network, words))
    with torch.no_grad():
        for some in (words[:1, :7], words):  # with a table of their own words, and of all
            torch.testing.assert_close(network(some), plain_networks.cnn(network, some))


def test_places_count_from_the_first_token_whatever_the_padding(device):
    network = TextCnn([VECTORS], 3, [1], 4, 0, sums=6).to(device)
    torch.nn.init.normal_(network.channels[0].places, std=0.1)
    results = [
        network(*batch(random_texts([1, 0, 30, 200], layout, device), range(4)))
        for layout in (Layout(None, False, False, 3), Layout(300, True, False, 3))
    ]
    assert_same_outputs_and_gradients(network, *results)
    words = torch.tensor([[0, 5, 6, 7], [0, 7, 6, 5]], device=device)
    assert not torch.allclose(*network(words))


def test_the_cnn_predicts_with_the_mean_of_its_readings_heads(device):
    network = TextCnn([VECTORS, VECTORS], 3, [1, 2], 4, 0, sums=6).to(device)
    [words] = batch(random_texts([5, 9], Layout(None, False, False, 2), device), range(2))
    heads, _ = network.heads(words, words.flip(1))
    torch.testing.assert_close(sum(heads) / 2, network(words, words.flip(1)))
    torch.testing.assert_close(heads[0], network.heads(words, words)[0][0])


def test_a_prediction_sees_weights_that_changed_since_the_last(device):
    texts = random_texts([30] * 5, Layout(30, True, False, 3), device)
    network = TextCnn([VECTORS], 3, [3], 10, 0).to(device)
    loop.predict(network, texts)
    network.channels[0].convolutions[0].weight.data.neg_()
    plain = plain_networks.cnn(network, *batch(texts, range(5)))
    torch.testing.assert_close(torch.tensor(loop.predict(network, texts)), plain.cpu())


class OnSlices(WideSavehr):
    """Takes the slices, run together, as its flat features."""

    def heads(self, features, counts, starts):
        return super().heads(
            features, counts, starts, features, counts.log1p(), starts[:, 0].contiguous()
        )


ONSET_NETWORKS = {
    "wide_savehr": lambda: OnSlices(30, 30, 1, 8, 8, 2, 8, 0, 8, 8, 0.01),
    "savehr": lambda: Savehr(30, 8, 8, 2, 8, 0),
    **{
        n: partial(SliceNetwork, n, 30, 2, 8, 8, 8, 0)
        for n in ["bg", "cnn_1g", "cnn_lk", "dense_a"]
    },
}
NOTES_NETWORKS = {
    "cnn": lambda: TextCnn([VECTORS], 2, [1, 3], 10, 0),
    "summing_cnn": lambda: TextCnn([VECTORS], 2, [1, 3], 10, 0, sums=6),
    "cnn_gru": lambda: SequenceNetwork(VECTORS, 2, 1, "gru", 1, 3, 10, 6, 0),
    "lstm": lambda: SequenceNetwork(VECTORS, 2, 0, "lstm", 2, 3, 10, 6, 0),
}


@pytest.mark.parametrize("name", ONSET_NETWORKS)
def test_padded_bags_give_the_same_outputs_and_gradients(device, name):
    network, bags = ONSET_NETWORKS[name]().to(device), random_bags(6, device)[2]
    rows, size = torch.arange(6, device=device), int(bags.entries.sum())
    padded, exact = (network(*bags.take(rows, (size + more,))) for more in (9, 0))
    assert_same_outputs_and_gradients(network, padded, exact)


def new_trainer(name, device, optimizer):
    torch.manual_seed(0)
    if name in ONSET_NETWORKS:
        inputs = random_bags(330, device)[2]
    else:
        layout = Layout(None, False, False, 3 * (name == "cnn"))
        inputs = random_texts([1 + n % 23 for n in range(330)], layout, device)
    schedule = Schedule(9, 9, 16, optimizer, 0.003, averaging=1, max_gradient=1, auxiliary=1)
    network = (ONSET_NETWORKS | NOTES_NETWORKS)[name]().to(device)
    labels, auxiliary = np.arange(330) % 2, np.arange(660).reshape(330, 2) % 3 - 1
    return Trainer(
        network,
        LabelledBatches(inputs, labels, None, auxiliary if "wide" in name else None),
        schedule,
    )


@pytest.mark.parametrize("name", ONSET_NETWORKS | NOTES_NETWORKS)
def test_no_step_makes_the_host_wait_for_the_device(name):
    """Tensors on the meta device have no values, so any look at one fails."""
    meta = torch.device("meta")
    network = (ONSET_NETWORKS | NOTES_NETWORKS)[name]().to(meta)
    texts = random_texts([3, 9, 20], Layout(None, False, False, 3), meta)
    logits = network(*batch(random_bags(3, meta)[2] if name in ONSET_NETWORKS else texts, [2, 0]))
    (logits.sum() + getattr(network, "penalty", int)()).backward()
    assert logits.shape == (2, 2)
    assert all(
        weights.grad.shape == weights.shape for weights in network.parameters() if weights.ndim > 1
    )


def losses_with_dropout(trainer):
    for layer in trainer.network.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0.3
    return [reseed(number) or trainer.epoch(number) for number in range(1, 5)]


def eager_losses(name, optimizer):
    trainer = new_trainer(name, torch.device("cuda"), optimizer)
    trainer.graph_step = None
    return losses_with_dropout(trainer)


@NO_GPU
@pytest.mark.filterwarnings("error:Training goes on without")
@pytest.mark.parametrize("optimizer", ["adamw", "adamax"])
@pytest.mark.parametrize("name", ONSET_NETWORKS | NOTES_NETWORKS)
def test_replayed_steps_train_as_eager_ones_do(name, optimizer):
    trainer = new_trainer(name, torch.device("cuda"), optimizer)
    assert losses_with_dropout(trainer) == pytest.approx(eager_losses(name, optimizer), rel=1e-3)
    assert trainer.graph_step.graphs


@NO_GPU
@pytest.mark.parametrize("recorded_before", [0, 1])
def test_training_goes_on_after_a_failed_recording_and_so_does_the_next(recorded_before):
    expected = eager_losses("savehr", "adamw")
    trainer = new_trainer("savehr", torch.device("cuda"), "adamw")

    def read_a_value(network, inputs, logits):
        if len(trainer.graph_step.graphs) >= recorded_before:
            logits.sum().item()

    trainer.network.register_forward_hook(read_a_value)
    with pytest.warns(UserWarning, match="Training goes on without CUDA graphs"):
        assert losses_with_dropout(trainer) == pytest.approx(expected, rel=1e-3)
    assert not trainer.graph_step.graphs

    following = new_trainer("savehr", torch.device("cuda"), "adamw")
    assert losses_with_dropout(following) == pytest.approx(expected, rel=1e-3)
    assert following.graph_step.graphs


def test_the_large_kernel_multiplies_no_batch_of_matrices():
    network, bags = ONSET_NETWORKS["cnn_lk"](), random_bags(6, torch.device("cpu"))[2]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        network(*batch(bags, range(6))).sum().backward()
    operations = {event.key for event in profile.key_averages()}
    assert "aten::mul" in operations and "aten::bmm" not in operations


@pytest.mark.parametrize("wanted", ["", "auto", "CPU", "cuda", "gpu"])
def test_the_device_is_the_one_asked_for_or_an_error(monkeypatch, wanted):
    monkeypatch.setenv("COHORTLINE_DEVICE", wanted)
    has_gpu = torch.cuda.is_available()
    if wanted == "gpu" or (wanted == "cuda" and not has_gpu):
        with pytest.raises(InputError, match=wanted):
            chosen_device()
    else:
        assert chosen_device().type == ("cuda" if has_gpu and wanted != "CPU" else "cpu")


@pytest.mark.parametrize(
    "build",
    [
        lambda: TextCnn([VECTORS], 3, [1, 3], 10, 0),
        lambda: SequenceNetwork(VECTORS, 3, 2, None, 2, 7, 10, 6, 0),
        lambda: SequenceNetwork(VECTORS, 3, 1, "lstm", 2, 7, 10, 6, 0),
    ],
)
def test_a_texts_result_does_not_depend_on_its_batch(device, build):
    network = build().to(device)
    texts = random_texts(
        [4, 30], Layout(None, False, False, 3 * isinstance(network, TextCnn)), device
    )
    alone, together = (network(*batch(texts, range(n))) for n in (1, 2))
    torch.testing.assert_close(alone[0], together[0], atol=1e-5, rtol=1e-4)


def planted_examples(seed, device):
    features, counts, bags = random_bags(600, device, seed)
    planted = ((features == 3) & (counts > 0)).any(axis=(1, 2))
    flipped = np.random.default_rng(seed).random(600) < 0.1
    return LabelledBatches(bags, (planted ^ flipped).astype(np.int64))


@pytest.mark.parametrize("name", ONSET_NETWORKS)
def test_the_loop_learns_stops_early_and_keeps_its_best_epoch(device, name):
    network = ONSET_NETWORKS[name]()
    training, held_out = (planted_examples(seed, device) for seed in (0, 1))
    schedule, curves = Schedule(200, 4, 32, "adamw", 0.02, averaging=1), Curves()
    loop.train(network.to(device), training, held_out, schedule, 0, curves)
    logits = torch.tensor(loop.predict(network, held_out[0]))
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(held_out[1]))
    assert loss == pytest.approx(min(curves.losses))
    assert len(curves.losses) == np.argmin(curves.losses) + 1 + 4
    assert (logits.argmax(dim=1).numpy() == held_out[1]).mean() > 0.75


def test_auxiliary_tasks_are_learnt_from_their_labels_alone(device):
    features, counts, bags = random_bags(600, device)
    has = np.column_stack([((features == n) & (counts > 0)).any(axis=(1, 2)) for n in (3, 7)])
    # Were the hidden ones taken for zeros, the second task would be answered no throughout.
    auxiliary = np.where([False, True] & (np.arange(600) % 4 > 0)[:, None], -1, has * 1)
    network = ONSET_NETWORKS["wide_savehr"]().to(device)
    examples = LabelledBatches(bags, np.arange(600) % 2, None, auxiliary)
    trainer = Trainer(network, examples, Schedule(9, 9, 32, "adamw", 0.02, auxiliary=1))
    for epoch in range(1, 16):
        trainer.epoch(epoch)
    guesses = network.heads(*batch(bags, range(600)))[1].cpu() > 0
    assert (guesses.numpy() == has).mean(axis=0).min() > 0.75


def test_no_epoch_before_the_least_is_kept(device):
    training, held_out = (planted_examples(seed, device) for seed in (0, 1))
    held_out = held_out._replace(labels=1 - held_out.labels)  # so that learning only does harm
    network, curves = ONSET_NETWORKS["bg"]().to(device), Curves()
    loop.train(
        network, training, held_out, Schedule(9, 1, 32, "adamw", 0.02, min_epochs=4), 0, curves
    )
    logits = torch.tensor(loop.predict(network, held_out[0]))
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(held_out[1]))
    assert curves.losses[0] < loss == pytest.approx(min(curves.losses[3:]))


def test_a_resumed_run_is_the_same_run(device):
    def train(curves):
        torch.manual_seed(0)
        network, schedule = (
            Savehr(30, 8, 8, 2, 8, 0.3),
            Schedule(5, 5, 32, "adamw", 0.02, averaging=1),
        )
        examples = (planted_examples(seed, device) for seed in (0, 1))
        loop.train(network.to(device), *examples, schedule, 0, curves)
        return curves

    killed = Curves(dies_after=2)
    with pytest.raises(KeyboardInterrupt):
        train(killed)
    resumed = train(Curves(killed.checkpoint))
    assert resumed.epochs_run == 3
    assert resumed.losses == pytest.approx(train(Curves()).losses, rel=1e-4)


def test_networks_that_train_side_by_side_do_not_disturb_each_other():
    def train(network, seed):
        examples = (planted_examples(n, torch.device("cpu")) for n in (0, 1))
        loop.train(network, *examples, Schedule(3, 3, 32, "adamw", 0.02), seed, curves := Curves())
        return curves.losses

    network = Savehr(30, 8, 8, 2, 8, 0.3)
    alone = [train(deepcopy(network), seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(train, [deepcopy(network) for _ in alone], range(3)))
    np.testing.assert_allclose(together, alone, rtol=1e-4)
    assert alone[0] != pytest.approx(alone[1], rel=1e-4)


def test_dropout_hides_its_share_and_keeps_the_mean(device):
    kept = Dropout(0.3)(torch.ones(301, 333, device=device))
    assert (kept == 0).float().mean().item() == pytest.approx(0.3, abs=0.01)
    assert kept.mean().item() == pytest.approx(1, abs=0.01)


def test_networks_import_nothing_that_a_gpu_host_lacks():
    code = (
        "import sys, pipeline_lib.onset.models.wide_savehr, pipeline_lib.notes.models.cnn\n"
        "import pipeline_lib.training.loop, benchmarks.networks\n"
        "print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pyspark", "mlflow", "airflow", "gensim", "pydantic", "scipy"} & set(imported)
