import numpy as np
import pytest
from matplotlib.image import imread

from hypnod.models.redundancy import MOST_PER_KIND, Frames
from hypnod.reports.redundancy import as_table
from hypnod.sensors.quality import Checked
from hypnod.sensors.signals import Epoch, Sensor, Window
from tests.support.recordings import brainlike, channel, write_edf


def redundancy_of(view, epochs):
    """From each epoch's series by sensor name, with None for a failed one."""
    frames = Frames()
    for number, series in enumerate(epochs):
        windows = tuple(Window(Sensor(name, view, 100), np.zeros(0)) for name in series)
        checked = [Checked("flat" if s is None else "ok", s) for s in series.values()]
        frames.add(Epoch(number, windows), checked)
    return frames.redundancy()


def test_a_twin_covers_as_long_as_it_works_and_a_stranger_never():
    shares = redundancy_of(
        "eeg",
        (
            {
                "a": brainlike(30, n),
                "twin": -2 * brainlike(30, n) if n < 8 else None,
                "other": brainlike(30, 99 + n),
            }
            for n in range(16)
        ),
    ).shares
    np.testing.assert_allclose(shares, [[0, 0.5, 0], [1, 0, 0], [0, 0, 0]], atol=0.1)


def test_a_belt_covers_for_airflow_which_is_out_of_phase():
    phases = np.random.default_rng(0).uniform(0.1, 0.3, (6, 240)).cumsum(1)
    redundancy = redundancy_of("resp", ({"flow": np.cos(p), "belt": np.sin(p)} for p in phases))
    assert redundancy.shares[0, 1] > 0.6


def test_many_unrelated_sensors_on_few_epochs_cover_nothing_and_the_excess_is_named():
    epochs = (
        {f"e{s}": brainlike(30, 100 * s + n) for s in range(MOST_PER_KIND + 1)} for n in range(4)
    )
    redundancy = redundancy_of("eeg", epochs)
    assert redundancy.shares.max() < 0.05
    assert list(as_table(redundancy))[-1].endswith(f"so not e{MOST_PER_KIND}")


def test_inspect_pairs_the_sensors_of_a_clinical_montage_and_draws_them(run, data, tmp_path):
    picture = tmp_path / "new" / "map.png"
    (path,) = (data / "formats" / "psg-ipa").glob("*.edf")
    result = run("inspect", path, "--heatmap", picture)
    rows = result.out.split("best cover\n")[1].splitlines()
    covers = {row.split("  ")[0][2:]: row.split("  ")[-1] for row in rows}
    assert covers["EEG F4-M1"] == covers["EEG O2-M1"] == "EEG C4-M1"
    assert covers["Resp nasal"] == "Resp abdomen"
    assert imread(picture).std() > 0.1


@pytest.mark.parametrize(("name", "why"), [("map.png", "two sensors"), ("one.edf", "end in .png")])
def test_a_heat_map_that_cannot_be_drawn_is_refused(run, tmp_path, name, why):
    path = write_edf(tmp_path / "one.edf", channel("C4-M1", brainlike(150)))
    result = run("inspect", path, "--heatmap", tmp_path / name)
    assert result.code == 1
    assert why in result.errors[0]
