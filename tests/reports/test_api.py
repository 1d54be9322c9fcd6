import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import hypnod
from tests.support.eeg import eeg_channel
from tests.support.recordings import channel, write_edf

PAGE = Path(__file__).parents[2] / "docs" / "python.md"
OLD_MODEL = Path(__file__).parents[1] / "models" / "format-1"


@pytest.fixture
def night(run):
    """Ten minutes of EEG, and a scoring, in the working folder."""
    Path("night.txt").write_text("N2\n" * 20)
    yield write_edf(Path("night.edf"), eeg_channel("C3-A2", 600))
    pyplot.close("all")


def test_importing_the_package_and_the_client_loads_no_numerics():
    script = "import sys, hypnod.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "hypnod.client" in loaded
    assert not {"numpy", "scipy", "matplotlib", "hypnod.models"} & set(loaded)


def test_every_exported_name_is_there():
    assert all(callable(getattr(hypnod, name)) for name in hypnod.__all__)
    assert not hasattr(hypnod, "stages")


@pytest.mark.parametrize("hindsight", [False, True])
def test_a_night_is_what_the_commands_print(run, night, hindsight):
    staged = hypnod.stage(str(night), hindsight=hindsight)
    table = pd.read_csv(io.StringIO(run("score", night, *["--hindsight"] * hindsight)))
    assert staged.to_frame().equals(table)
    assert staged.stages == [stage if isinstance(stage, str) else None for stage in table.stage]
    printed = run("report", night, "--json", *["--live"] * (not hindsight))
    assert staged.figures() == json.loads(printed)


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("night.edf", {"use": "emg"}, "name one or more of eeg"),
        ("night.edf", {"use": ["resp"]}, "no usable signal"),
        ("night.edf", {"use": "spo2"}, "no usable signal: choose a kind"),
        ("night.edf", {"model": "."}, "not a model bundle"),
        ("night.edf", {"sensors": {"C3-A2": "brain"}}, "brain"),
        ("night.edf", {"units": {"C3-A2": "furlong"}}, "furlong"),
        ("night.edf", {"units": "uV"}, "`units=` takes a dictionary"),
        ("night.edf", {"sensors": ["C3-A2"]}, "`sensors=` takes a dictionary"),
        ("night.edf", {"model": {"C3-A2": "eeg"}}, "bundle's folder, not a dict"),
        ("absent.edf", {}, "no such file"),
        ([1.0, 2.0], {}, "cannot stage a list"),
    ],
)
def test_bad_input_names_its_cause(night, source, options, cause):
    with pytest.raises(hypnod.HypnodError, match=cause):
        hypnod.stage(source, **options)


def test_figures_take_a_scorings_path_and_say_how_to_write_a_time(night):
    staged = hypnod.stage(night)
    assert staged.figures(scoring="night.txt")["agreement"]["epochs"] == 20
    with pytest.raises(hypnod.HypnodError, match="such as 90min"):
        staged.figures(start=60)
    with pytest.raises(hypnod.HypnodError, match="a scoring's path"):
        staged.figures(scoring=["N2"])


def test_a_raw_keeps_its_lights_marks_also_when_cropped(night):
    mne = pytest.importorskip("mne", reason="needs the mne extra")
    raw = mne.io.read_raw_edf(night, verbose="error")
    raw.set_annotations(mne.Annotations([120, 480], 0, ["Lights off", "Lights on"]))
    for each, limits in (raw, (120, 480)), (raw.copy().crop(60), (60, 420)):
        figures = hypnod.stage(each).figures()
        assert (figures["from_s"], figures["to_s"]) == limits


def test_a_night_staged_without_an_eeg_that_it_may_have_says_so(night):
    write_edf(
        Path("odd.edf"),
        eeg_channel("Kanal 1", 600),
        channel("Flow", np.sin(range(6000)), rate_hz=10),
    )
    assert "If one is among Kanal 1, give its kind" in hypnod.stage("odd.edf").notes[0]
    assert not hypnod.stage(night).notes


def test_a_sensor_that_the_model_cannot_use_is_noted(night):
    write_edf(Path("eyes.edf"), eeg_channel("C3-A2", 600), eeg_channel("E1-M2", 600))
    (note,) = hypnod.stage("eyes.edf", model=OLD_MODEL).notes
    assert re.fullmatch("E1-M2 gives no stages, as the model .* has no eog view", note)


def test_hindsight_from_a_model_that_has_none_is_noted(night):
    assert "has no hindsight" in hypnod.stage(night, model=OLD_MODEL, hindsight=True).notes[0]


def test_the_pages_examples_run_and_agree(night, capsys):
    pytest.importorskip("mne")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(example, names)
    stages = hypnod.stage(night).stages
    assert stages.count(None) < 3
    assert names["from_raw"].stages == stages
    printed = re.findall(r"^\d+ (\w+) \w+$", capsys.readouterr().out, re.MULTILINE)
    assert printed == list(map(str, stages))
    assert Path("night.png").stat().st_size
