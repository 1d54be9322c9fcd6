"""The spectral network, and its distilling from weights laid out as the published ones."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from hypnod.errors import HypnodError
from hypnod.models import spectral, two_way
from hypnod.models.bundle import load_model
from hypnod.models.multiview.layers import Weights, softmax
from hypnod.training.fit.pretrained import as_published, read_networks
from tests.support.recordings import brainlike
from tests.support.sleepers import write_scored


def published_layers():
    def attention(size, hidden):
        return {
            "context_matrix": nn.Linear(size, hidden),
            "context_vector": nn.Linear(hidden, 1, False),
        }

    layers = {
        "encoder_eeg.encoder.filter_reduction": nn.Linear(65, 32),
        "encoder_eeg.encoder.gru": nn.GRU(128, 64, bidirectional=True),
        "reducer_eeg.reduction": nn.Linear(128, 50),
        **{f"reducer_eeg.attention.{k}": v for k, v in attention(50, 25).items()},
    }
    for n, inputs in enumerate((50, 100)):
        layers[f"sequence_encoder.encoder.{n}.gru"] = nn.GRU(inputs, 50, bidirectional=True)
        layers[f"sequence_encoder.encoder.{n}.residual_connection"] = nn.Linear(inputs, 100)
    return layers | {"classifier": nn.Linear(100, 5)}


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A folder with one network of random weights, and its layers."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = published_layers()
    weights = {
        f"{n}.{k}": 3 * v for n, each in layers.items() for k, v in each.state_dict().items()
    }
    for name, layer in layers.items():
        layer.load_state_dict({k: weights[f"{name}.{k}"] for k in layer.state_dict()})
    save_file(weights, (folder := tmp_path_factory.mktemp("networks")) / "one.safetensors")
    return folder, list(layers.values())


def rows(count=6):
    return np.array([brainlike(30, seed=seed) for seed in range(count)])


def test_our_layers_give_what_torchs_give(published):
    folder, (bands, gru, reduction, keys, query, *across, classifier) = published
    frames = spectral.spectrogram(rows())
    scores = (frames - frames.mean((0, 1))) / frames.std((0, 1))
    x = reduction(gru(bands(torch.tensor(scores).float().transpose(0, 1)).repeat(1, 1, 4))[0])
    x = (query(keys(x).tanh()).softmax(0) * x).sum(0)
    for recurrent, residual in zip(across[::2], across[1::2], strict=True):
        x = (recurrent(x)[0] + residual(x)) / 2
    ours = as_published(Weights(read_networks(folder)), frames[None])[0]
    assert ours == pytest.approx(classifier(x).softmax(1).detach().numpy(), abs=1e-3)


def logits_of(signal, leads, epochs):
    frames = spectral.spectrogram(signal.astype(np.float32))
    return load_model().read_spectra("eeg", leads, epochs, frames)


def test_gain_and_polarity_change_nothing():
    usual, inverted = (logits_of(k * rows(), [spectral.Lead()] * 6, range(6)) for k in (1, -50))
    assert inverted == pytest.approx(usual, abs=1e-4)
    assert np.ptp(usual, axis=0).min() > 0.01


@pytest.mark.parametrize("size", [2, 3, 7, 12, 16, 33, 45])
def test_the_batch_moves_no_logit_by_as_much_as_single_precision_would(size):
    """BLAS has other kernels for other numbers of rows, and for other places among them."""
    signal, owners = rows(45), np.random.default_rng(0).choice(3, 45, p=[0.6, 0.2, 0.2])

    def in_batches_of(size):
        leads = np.array([spectral.Lead() for _ in range(3)])[owners]
        batches = np.split(np.arange(45), range(size, 45, size))
        return np.concatenate([logits_of(signal[n], leads[n], n.tolist()) for n in batches])

    assert in_batches_of(size) == pytest.approx(in_batches_of(1), abs=1e-12)


def test_single_precision_gives_the_vectors_of_double_precision():
    weights, frames = load_model().weights / "spectral", spectral.spectrogram(rows())
    scores = (frames - frames.mean((0, 1))) / frames.std((0, 1))
    single = spectral.embed(spectral.in_single_precision(weights), scores.astype("f4"), apart=True)
    assert single.dtype == np.float32
    assert single == pytest.approx(spectral.embed(weights, scores), abs=1e-4)


def records(frames, lead="EEG", first=0):
    return dict(enumerate(two_way.records([lead] * len(frames), frames, np.arange(5)), first))


def test_a_short_night_is_read_both_ways_as_the_published_networks_read_it(published):
    network, frames = Weights(read_networks(published[0])), spectral.spectrogram(rows(9))
    live, later = np.swapaxes([*two_way.read(network, records(frames)).values()], 0, 1)
    assert softmax(later) == pytest.approx(as_published(network, frames[None])[0], abs=0.03)
    assert (live == np.arange(5)).all()


def test_each_lead_is_standardised_by_itself_and_by_the_epochs_near_it():
    network, frames = load_model().weights / "spectral", spectral.spectrogram(rows(100))

    def read(second, lead="C4", first=50):
        both = records(frames[:50], "C3") | records(second, lead, first)
        return np.array([*two_way.read(network, both).values()])[:, 1]

    usual, tilted = read(frames[50:]), frames[50:] + np.linspace(-1, 1, spectral.BINS)
    assert read(tilted) == pytest.approx(usual, abs=0.1)
    assert np.abs(read(tilted, "C3") - usual)[45:55].max() > 0.5
    assert read(tilted, "C3", first=70) == pytest.approx(read(frames[50:], first=70), abs=0.1)


def test_stray_and_damaged_records_are_passed_over():
    network, frames = load_model().weights / "spectral", spectral.spectrogram(rows())
    stored = records(frames) | records(frames[:2], first=40) | {6: b"torn"}
    assert [*two_way.read(network, stored)] == [*range(6)]
    assert two_way.read(network, {}) == {}


def test_a_folder_without_networks_is_named(tmp_path):
    with pytest.raises(HypnodError, match="no RobustSleepNet"):
        read_networks(tmp_path)


def test_training_distils_the_networks_and_learns_from_taught_beats(run, published, tmp_path):
    night = write_scored(tmp_path / "night.edf", 0, views=("eeg", "ecg"))
    taught = np.tile([0.0, 0, 0, 1], (40, 1))
    np.savez(tmp_path / "beats.npz", beat_s=np.arange(0, 1200, 1.5), stage_if_asleep=taught)
    options = "--pretrained", published[0], "--taught-beats", tmp_path, "--effort", 0.03
    assert run("train", night, "-o", tmp_path / "model", *options, "--gamma", 10).code == 0
    model = load_model(tmp_path / "model")
    start = read_networks(published[0])["classifier.weight"]
    assert 0 < np.abs(model.weights["spectral.classifier.weight"] - start).max() < 0.01
    assert model.settings.training["taught_nights"] == 1
    assert str(tmp_path.parent) not in (tmp_path / "model" / "model.json").read_text()


def test_the_shipped_network_is_reused_as_it_is_and_brings_its_subjects(run, tmp_path):
    night = write_scored(tmp_path / "night.edf", 0, views=("eeg",))
    options = "--pretrained", "shipped", "--effort", 0.03, "--labels", "rk"
    assert run("train", night, "-o", tmp_path / "model", *options).code == 0
    model, shipped = load_model(tmp_path / "model"), load_model()
    np.testing.assert_equal(*((each.weights / "spectral").own() for each in (model, shipped)))
    assert set(model.settings.subjects) > set(shipped.settings.subjects)
    assert run("score", night, "--model", tmp_path / "model", "--hindsight").code == 0
