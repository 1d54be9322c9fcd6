import shutil
from datetime import time as clock_time

import numpy as np
import pytest

from hypnod.errors import HypnodError
from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.sources import playing, replay
from tests.support.bedside import Bedside
from tests.support.feeding import (
    FAST,
    assert_same_epochs,
    listen,
    play,
    samples_in,
    sources_of,
)
from tests.support.recordings import channel, patch, wave, write_edf


def recording(path, seconds=100, **options):
    eeg = channel("C4-M1", wave(seconds, 128), rate_hz=128)
    return write_edf(path, channel("Flow", wave(seconds, 10), rate_hz=10), eeg, **options)


def replay_of(path, **settings):
    return {"type": "replay", "path": path, "speed": FAST} | settings


@pytest.fixture
def sleeps(monkeypatch):
    """The times, from the start of play, until which it would have slept."""
    asked = []

    async def sleep(seconds):
        asked.append(seconds)

    monkeypatch.setattr(playing.asyncio, "sleep", sleep)
    monkeypatch.setattr(playing, "time", type("Stopped", (), {"monotonic": lambda: 0}))
    return asked


@pytest.mark.parametrize("speed", [0.5, 1, 15, 60, FAST])
def test_speed_sets_the_pace_and_changes_no_window(tmp_path, sleeps, speed):
    path = recording(tmp_path / "a.edf")
    found = play(sources_of(replay_of(path, speed=speed)))
    assert_same_epochs(found, epochs_of(open_recording(path)))
    assert len(found) == 3
    assert sleeps[-1] == pytest.approx(100 / speed)
    assert np.diff([0, *sleeps]).max() <= max(1 / speed, 0.2)


@pytest.mark.parametrize("name", ["slpdb-excerpts/slp02b_0267", "slpdb-beats/slp01a"])
def test_a_real_recording_replays_as_it_is_scored(data, name):
    assert_same_epochs(
        play(sources_of(replay_of(data / name))), epochs_of(open_recording(data / name))
    )


def test_a_replay_resumes_in_mid_file(tmp_path):
    path = recording(tmp_path / "a.edf")
    sources = sources_of(replay_of(path))
    assert_same_epochs(play(sources, from_s=30), list(epochs_of(open_recording(path)))[1:])


def test_identity_follows_the_file_and_not_the_speed(tmp_path):
    path = recording(tmp_path / "a.edf")
    identity = sources_of(replay_of(path)).identity()
    assert sources_of(replay_of(path, speed=2)).identity() == identity
    recording(path, 90)
    assert sources_of(replay_of(path)).identity() != identity


def test_two_files_of_one_bed_wait_for_each_other(tmp_path):
    eeg, ecg = channel("C4-M1", wave(120, 100)), channel("ECG", wave(60, 100, seed=1))
    paths = [write_edf(tmp_path / "eeg.edf", eeg), write_edf(tmp_path / "ecg.edf", ecg)]
    found = play(sources_of(replay_of(paths[0]), replay_of(paths[1], speed=300)))
    present = [[not np.isnan(w.samples).any() for w in epoch.windows] for epoch in found]
    assert present == [[True, True]] * 2 + [[True, False]] * 2
    with pytest.raises(HypnodError, match="two of the bed's sources have a sensor named ECG"):
        play(sources_of(replay_of(paths[1]), replay_of(paths[1])))


def test_beats_from_a_file_keep_their_intervals_beside_a_device(data):
    path = data / "slpdb-beats/slp01a"
    found = play(sources_of(replay_of(path), {"type": "mqtt"}))
    ours, theirs = (
        np.diff(np.concatenate([30 * e.number + e.windows[0].samples for e in epochs])[:5000])
        for epochs in (found, epochs_of(open_recording(path)))
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_an_error_for_the_log_does_not_name_the_file(tmp_path):
    with pytest.raises(HypnodError, match=r"^the recording: no such file$"):
        play(sources_of(replay_of(tmp_path / "Jane Doe.edf")))


@pytest.fixture
def followed(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "_LOOK_EVERY_S", 0.01)
    monkeypatch.setattr("hypnod.sources.source._FIRST_RETRY_S", 0.01)
    path = tmp_path / "growing.edf"
    return path, sources_of({"type": "replay", "path": path, "follow": True})


def test_a_followed_file_may_appear_late_and_grow_in_rare_ragged_bursts(tmp_path, followed):
    path, sources = followed
    whole = recording(tmp_path / "whole.edf")
    patch(whole, 236, b"-1      ")
    content, (source,) = whole.read_bytes(), sources.pulled

    async def write(heard, until):
        await until(lambda: source.trouble == "the recording: no such file")
        with path.open("wb", buffering=0) as file:
            for end in (300, 5000, 20_001, len(content)):
                file.write(content[file.tell() : end])
                seconds = max(0, end - 768) // 276
                await until(lambda s=seconds: len(samples_in(heard, "Flow")) == 10 * s)

    bed = Bedside(pause_s=replay.WRITER_PAUSE_S)
    for minute, delivery in enumerate(listen(source, write)):
        bed.deliver(delivery, 60 * minute)
    assert_same_epochs(bed.command("end", bed.now_s).epochs, epochs_of(open_recording(whole)))
    assert source.trouble is None


def test_another_recording_under_the_followed_name_is_another_night(tmp_path, followed):
    path, sources = followed
    recording(path, 40)

    async def replace(heard, until):
        await until(lambda: len(samples_in(heard, "Flow")) == 400)
        shutil.move(recording(tmp_path / "next.edf", 70, starttime=clock_time(22)), path)
        await until(lambda: len(samples_in(heard, "Flow")) == 1100)

    bed = Bedside()
    for delivery in listen(sources.pulled[0], replace):
        bed.deliver(delivery, 0)
    assert [epoch.number for epoch in bed.command("end", 0).epochs] == [0, 0, 1]
    assert bed.causes == ["source", "end"]
