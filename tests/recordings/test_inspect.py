import re
import shlex

import numpy as np

from tests.support.recordings import brainlike, channel, write_edf


def table(text):
    return {row[0]: row[1:] for row in (re.split(r"  +", line) for line in text.splitlines()[::-1])}


def test_each_channel_is_shown_with_its_view_or_the_reason_for_none(run, tmp_path):
    dropping = brainlike(120, seed=1)
    dropping[9000:] = 0
    path = write_edf(
        tmp_path / "night.edf",
        channel("C4", dropping),
        channel("M1", np.zeros(12000), limit=100),
        channel("C4 Imp", brainlike(120), unit="kOhm"),
        channel("EMG Chin", brainlike(120)),
        channel("ECG", brainlike(120), unit=""),
    )
    code, out, _ = run("inspect", path)
    rows = table(out)
    assert code == 0
    assert rows["C4-M1"] == ["100 Hz", "uV", "eeg", "75% ok, 25% flat"]
    assert rows["M1"][2:] == ["-", "(part of C4-M1)"]
    assert "impedance" in rows["C4 Imp"][3]
    assert rows["EMG Chin"][3] == "(a muscle channel)"
    assert "note: ECG has no unit" in out

    out = run("inspect", path, "--sensor", "emg-chin=EEG", "--unit", "ECG=mV").out
    assert "by its label it is a muscle channel" in out
    rows = table(out)
    assert rows["EMG Chin"][2:] == ["eeg", "100% ok"]
    assert rows["ECG"][1:3] == ["mV (file: none)", "ecg"]
    assert rows["C4"][3] == "(other channels are named for eeg)"


def test_a_file_without_a_usable_signal_still_shows_its_channels(run, tmp_path):
    out = run("inspect", write_edf(tmp_path / "a.edf", channel("SaO2", unit="%"))).out
    assert table(out)["SaO2"][:3] == ["100 Hz", "%", "spo2"]
    assert "no usable signal" in out


def test_the_option_that_is_offered_takes_the_channel(run, tmp_path):
    channels = channel("it's X1"), channel("ECG", unit=""), channel("C3", rate_hz=1)
    path = write_edf(tmp_path / "a.edf", *channels)
    rows = table(run("inspect", path).out)
    assert len(rows["C3"]) == 4
    hints = (
        " ".join([rows["it's X1"][4], rows["ECG"][4]]).replace("KIND", "eog").replace("UNIT", "mV")
    )
    rows = table(run("inspect", path, *shlex.split(hints)).out)
    assert (rows["it's X1"][2], rows["ECG"][2]) == ("eog", "ecg")


def test_hum_in_lone_electrodes_names_the_derivation_that_cancels_it(run, tmp_path):
    hum = 600 * np.sin(2 * np.pi * 50 * np.arange(12000) / 200)
    eye, mastoid = (np.repeat(brainlike(60, seed), 2) + hum for seed in (1, 2))
    channels = channel("EOG1-REF", eye, rate_hz=200), channel("M2-REF", mastoid, rate_hz=200)
    path = write_edf(tmp_path / "a.edf", *channels)
    assert "may cancel with --sensor EOG1-REF-M2-REF=eog" in run("inspect", path).out
    out = run("inspect", path, "--sensor", "EOG1-REF-M2-REF=eog").out
    assert "mains" not in table(out)["EOG1-M2"][3]
