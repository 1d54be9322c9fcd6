from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.pipeline.monitor import Monitor, analyse_batch
from hypnod.pipeline.recording import stage_recording
from hypnod.pipeline.screening import screen
from hypnod.sensors.signals import Epoch, Sensor, Window
from hypnod.terms import GROUPS, STAGES
from tests.support.recordings import channel, write_edf
from tests.support.sleepers import changed, monitor_of, simulated, staged, with_twin

EEG, ECG, RESP = (window.sensor.name for window in simulated()[0].windows)


@pytest.fixture(scope="module")
def troubled():
    """Two EEGs, and leads that come off."""
    epochs = with_twin(simulated()[:24], "eeg", simulated(1))
    epochs = changed(changed(epochs, EEG, range(6, 13)), "twin", range(11, 17))
    return changed(epochs, RESP, range(3, 8))


def assert_same(found, expected, tolerance=1e-6):
    assert len(found) == len(expected)
    for one, other in zip(found, expected, strict=True):
        assert (one.stage, one.views, one.sensors) == (other.stage, other.views, other.sensors)
        assert [s.selected for s in one.ranking] == [s.selected for s in other.ranking]
        assert one.probabilities == pytest.approx(other.probabilities, abs=tolerance)


def test_the_first_epoch_has_a_stage_whose_figures_agree():
    (result,) = staged(simulated()[:1])
    assert list(result.probabilities) == list(STAGES)
    assert sum(result.probabilities.values()) == pytest.approx(1)
    assert result.confidence == result.probabilities[result.stage]
    assert result.stage in GROUPS[result.label]
    assert result.asleep == pytest.approx(1 - result.probabilities["W"])


def test_a_view_is_imputed_only_while_none_of_its_sensors_works(troubled):
    results = staged(troubled)
    assert [r.epoch for r in results if r.views["eeg"] == "imputed"] == [11, 12]
    assert [r.epoch for r in results if r.views["resp"] == "imputed"] == [3, 4, 5, 6, 7]
    assert all(result.stage for result in results)


def test_no_stage_is_made_up_from_nothing():
    epochs = simulated()[:3]
    for name in (EEG, ECG, RESP):
        epochs = changed(epochs, name, [1])
    before, dead, after, empty = staged([*epochs, Epoch(3, ())])
    for result in (dead, empty):
        assert (result.stage, result.confidence, result.probabilities) == (None, None, None)
        assert set(result.views.values()) == {"missing"}
        assert not result.reliable
    assert before.stage and after.stage


def test_the_loss_of_the_eeg_changes_no_belief_and_its_return_ends_the_carrying():
    epochs = simulated()[:40]
    monitor = monitor_of()
    results = monitor.analyse(changed(epochs, EEG, range(30, 36))[:31])
    expected = monitor.model.chain.expect(np.array(results[29].by_class))
    assert results[30].by_class == pytest.approx(expected, abs=1e-6)
    monitor.analyse(epochs[31:])
    assert monitor.night.loss is None


def test_an_eog_is_named_only_on_a_bed_that_has_one_and_stages_without_the_eeg():
    def eog(epoch):
        return Window(
            Sensor("E1-M2", "eog", epoch.windows[0].sensor.rate_hz), epoch.windows[0].samples
        )

    epochs = [Epoch(epoch.number, (*epoch.windows, eog(epoch))) for epoch in simulated()[:6]]
    results = staged(changed(changed(epochs, EEG, [2, 3]), "E1-M2", [3, 4]))
    assert [r.views["eog"][0] + r.views["eeg"][0] for r in results[1:]] == [
        "oo",
        "oi",
        "ii",
        "io",
        "oo",
    ]
    assert "eog" in {sensor.view for sensor in results[-1].ranking}
    assert "eog" not in staged(simulated()[:1])[0].views


def test_earlier_epochs_bear_on_the_stage():
    night = simulated()
    assert staged(night[:60])[-1].probabilities != pytest.approx(
        staged(night[59:60])[0].probabilities, abs=0.01
    )


@settings(max_examples=8)
@given(cuts=st.sets(st.integers(1, 23)))
def test_batches_other_beds_and_a_restart_change_no_result(troubled, cuts):
    night, neighbour, results = monitor_of(), monitor_of(), []
    for start, end in pairwise([0, *sorted(cuts), 24]):
        batch = [(neighbour, epoch) for epoch in simulated(2)[start:end]]
        batch += [(night, epoch) for epoch in troubled[start:end]]
        results += analyse_batch(batch)[end - start :]
        night = Monitor(night.model, saved=night.dump())
    assert_same(results, staged(troubled), tolerance=1e-11)


def test_a_sensor_that_is_not_selected_is_measured_only_at_probes():
    epochs = with_twin(simulated()[:64], "eeg", simulated())
    monitor = monitor_of()
    jobs = screen([(monitor.night, epoch) for epoch in epochs])
    monitor.stager.decide(jobs)
    measured = [sum(each.features is not None for each in job.feeding("eeg")) for job in jobs]
    assert min(measured) == 1
    assert measured.count(2) < len(jobs) / 2


@pytest.fixture(scope="module")
def cut_after(tmp_path_factory):
    windows = [epoch.windows for epoch in simulated()[8:18]]
    folder = tmp_path_factory.mktemp("cut")

    def results(seconds):
        channels = []
        for each, unit in zip(zip(*windows, strict=True), ("uV", "mV", "V"), strict=True):
            sensor, samples = each[0].sensor, np.concatenate([window.samples for window in each])
            kept, limit = samples[: round(seconds * sensor.rate_hz)], 500 if unit == "uV" else 20
            channels.append(
                channel(sensor.name, kept, rate_hz=sensor.rate_hz, unit=unit, limit=limit)
            )
        recording = open_recording(write_edf(folder / "cut.edf", *channels))
        return list(stage_recording(recording, monitor_of()))

    return results


@settings(max_examples=8)
@given(seconds=st.integers(30, 299))
def test_cutting_off_the_end_of_a_recording_changes_no_earlier_result(cut_after, seconds):
    assert_same(cut_after(seconds), cut_after(300)[: seconds // 30])


def test_a_damaged_or_foreign_context_starts_afresh():
    monitor = monitor_of()
    monitor.analyse(simulated()[:1])
    assert Monitor(monitor.model, saved=monitor.dump()).night.staged_at == 0
    assert Monitor(monitor.model, saved=monitor.dump()[:50]).night.staged_at == -1
    monitor.night.model = "another"
    assert Monitor(monitor.model, saved=monitor.dump()).night.staged_at == -1


def test_the_gain_of_a_breathing_sensor_does_not_matter():
    epochs = simulated()[:12]
    louder = changed(epochs, RESP, range(12), lambda samples: -1e4 * samples)
    assert_same(staged(louder), staged(epochs), 1e-4)


@pytest.mark.parametrize("beats_per_min", [35, 60, 130, 180])
def test_any_living_heart_is_used(beats_per_min):
    beats_s = np.arange(0.1, 29.9, 60 / beats_per_min)
    beats = Window(Sensor("strap", "ecg", None), beats_s + 0.05 * np.sin(beats_s / 2))
    (result,) = staged([Epoch(0, (beats,))])
    assert result.views == {"eeg": "imputed", "ecg": "observed", "resp": "imputed"}


@pytest.fixture(scope="module")
def real(data):
    return list(epochs_of(open_recording(data / "slpdb-excerpts/slp03_0128")))


def test_a_raw_amplifier_stages_as_the_clean_signal_does(real):
    def raw(samples):
        time_s = np.arange(len(samples)) / 250
        return samples + 20_000 + 10 * time_s + 100 * np.sin(2 * np.pi * 50.1 * time_s)

    eeg = real[0].windows[0].sensor.name
    assert_same(staged(changed(real, eeg, range(99), raw)), staged(real), 0.02)
