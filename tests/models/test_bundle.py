import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hypnod.errors import HypnodError
from hypnod.models.bundle import SHIPPED, load_model, save_model
from hypnod.pipeline.job import Job
from hypnod.pipeline.reading import Reading
from hypnod.sensors.quality import check
from hypnod.sensors.signals import Epoch, Sensor, Window
from hypnod.terms import STAGES
from tests.support.sleepers import monitor_of, write_scored

FORMAT_1 = Path(__file__).with_name("format-1")


def fixed_epochs():
    """Sums of sines, so that they outlive any change to a simulator or a random generator."""
    hz = np.arange(1, 900) / 30
    waves = np.sin(2 * np.pi * np.outer(np.arange(3000) / 100, hz) + 1e3 * hz**2)
    time_s = np.arange(240) / 8
    for number in range(4):
        eeg = Window(Sensor("eeg", "eeg", 100), waves @ (6 / (1 + hz) ** (0.8 + number / 5)))
        beats = np.cumsum(0.9 + 0.04 * np.sin(np.arange(32) * (1 + number)))
        breath = np.sin(1.5 * time_s) * (1 + 0.2 * np.sin(time_s / (2 + number)))
        others = Window(Sensor("rr", "ecg", None), beats), Window(Sensor("flow", "resp", 8), breath)
        yield Epoch(number, (eeg, *others)[number == 2 : 3 - (number == 3)])


def probabilities_from(folder):
    monitor, jobs = monitor_of(load_model(folder)), []
    # Straight to the stager: over several epochs, the monitor takes these steady signals for noise.
    for epoch in fixed_epochs():
        checks = zip(epoch.windows, check(epoch.windows), strict=True)
        readings = [Reading(w.sensor.name, w.sensor.kind, c.state, c.series) for w, c in checks]
        jobs.append(Job(monitor.night, epoch.number, readings))
    results = monitor.stager.decide(jobs)
    assert [list(result.views.values()).count("observed") for result in results] == [3, 3, 2, 2]
    return np.array([result.by_class for result in results])


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3"])
def test_a_bundle_of_each_format_still_gives_what_it_gave(name):
    """If this fails, features or layout have changed under users' bundles: add a format."""
    folder = FORMAT_1.with_name(name)
    expected = json.loads((folder / "expected.json").read_text())
    assert probabilities_from(folder) == pytest.approx(np.array(expected), abs=1e-4)


def test_staging_imports_neither_torch_nor_tsfresh(tmp_path):
    night = write_scored(tmp_path / "night.edf", 0, step=40)
    code = f"import hypnod, sys; print(hypnod.stage({str(night)!r}).stages[0], *sys.modules)"
    stage, *modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert stage in STAGES
    assert not {"torch", "tsfresh", "sklearn", "pandas"} & set(modules)


def test_saving_what_was_loaded_gives_the_same_small_bundle(tmp_path):
    save_model(load_model(), tmp_path)
    saved, shipped = load_model(tmp_path), load_model()
    assert saved.settings == shipped.settings
    np.testing.assert_equal(saved.weights.arrays, shipped.weights.arrays)
    assert "Copyright (c) 2021 Dreem" in (tmp_path / "NOTICE").read_text()
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) < 10e6


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.json", lambda raw: raw.replace(b'"format": 1', b'"format": 4'), "upgrade hypnod"),
        ("model.json", lambda raw: raw[:-20], "damaged"),
        ("model.json", lambda raw: b"[]", "damaged"),
        ("model.json", lambda raw: b"[" * 100_000, "damaged"),
        ("model.json", lambda raw: raw.replace(b'"N2"', b'"N9"'), "classes"),
        ("model.json", lambda raw: raw.replace(b'"hidden": 2', b'"hidden": 3'), "damaged"),
        ("model.json", lambda raw: raw.replace(b'"hidden": 2', b'"hidden": 2000000000'), "damaged"),
        ("weights.safetensors", lambda raw: raw[:-1] + b"x", "not the one"),
        ("weights.safetensors", lambda raw: None, "has no weights.safetensors"),
    ],
)
def test_a_bad_bundle_is_refused_by_its_cause(tmp_path, file, change, message):
    path = shutil.copytree(FORMAT_1, tmp_path / "bundle") / file
    content = change(path.read_bytes())
    path.write_bytes(content) if content else path.unlink()
    with pytest.raises(HypnodError, match=message):
        load_model(path.parent)
