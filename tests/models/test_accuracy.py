"""Floors under the shipped bundle. It learnt from these people, so they are no accuracy figures."""

import json

import numpy as np
import pytest

from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.models import spectral
from hypnod.models.multiview.layers import Weights
from hypnod.pipeline.monitor import Monitor
from hypnod.sensors.quality import check
from hypnod.terms import STAGES
from hypnod.training.data.datasets import find_scored
from hypnod.training.data.examples import class_numbers
from hypnod.training.fit.pretrained import as_published, read_networks
from tests.support.sleepers import changed

FLOORS = {
    "ucddb-night/*": {"eeg": {"kappa": 0.81, "hindsight_kappa": 0.83, "f1_N1": 0.35}},
    "slpdb-beats/*": {"ecg": {"four_stage_kappa": 0.65, "f1_N3": 0.75, "f1_R": 0.6}},
    "slpdb-excerpts/slp48*": {"eog": {"kappa": 0.42, "hindsight_kappa": 0.47}},
    "slpdb-excerpts/*": {
        "eeg+ecg+resp": {"kappa": 0.71, "label_accuracy": 0.88},
        "eeg": {"kappa": 0.67, "hindsight_kappa": 0.72},
        "ecg+resp": {"kappa": 0.6, "label_accuracy": 0.92},
    },
}


@pytest.mark.parametrize("pattern", FLOORS)
def test_the_shipped_model_has_not_got_worse(run, data, pattern):
    files = sorted(data.glob(f"{pattern}.hea"))
    files = files[:: 3 if len(files) > 10 else 1]
    # An excerpt starts in mid-night, where the model takes a minute to find that sleep has begun.
    options = "--model", "shipped", "--skip-epochs", 2, "--json"
    rows = json.loads(run("evaluate", *files, *options).out)["results"]
    figures = {row["views"]: row["figures"] for row in rows}
    for views, floors in FLOORS[pattern].items():
        for name, floor in floors.items():
            assert figures[views][name]["value"] >= floor, (views, name)


def test_an_eeg_lost_in_rem_wakes_nobody(data):
    lost = 0
    for scored in find_scored([str(data / "slpdb-excerpts")]):
        at = "".join(label[0] if label else "-" for label in scored.labels).find("R" * 12) + 8
        if at < 8:
            continue
        epochs = list(epochs_of(open_recording(scored.path), ("eeg", "ecg", "resp")))
        off = changed(epochs, epochs[0].windows[0].sensor.name, range(at, 999))
        results = Monitor().analyse(off)
        if results[at - 1].stage == "R":
            lost += 1
            assert results[at].views["eeg"] == "imputed"
            assert results[at].stage == "R"
            assert "W" not in [result.label for result in results[at : at + 4]]
    assert lost >= 3


def test_the_published_networks_are_read_as_their_authors_meant(data):
    if not (folder := data.parent / "models" / "robustsleepnet").is_dir():
        pytest.skip("needs RobustSleepNet's weights in ../shared/models")
    (scored,) = find_scored([str(data / "ucddb-night")])
    epochs = list(epochs_of(open_recording(scored.path)))
    truth = class_numbers(scored.labels, STAGES)
    first = np.flatnonzero(truth == STAGES.index("R"))[0] - 10
    checks = check([epoch.windows[0] for epoch in epochs[first : first + 21]])
    usable = [each.series is not None for each in checks]
    frames = spectral.spectrogram(np.array([c.series for c in checks if c.series is not None]))
    said = as_published(Weights(read_networks(folder)), frames[None])[0].argmax(1)
    assert np.mean(said == truth[first : first + 21][usable]) > 0.6
