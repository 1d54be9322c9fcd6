"""What the daemon makes of an ended night: Home Assistant's totals, and the kept hindsight."""

from datetime import timedelta
from pathlib import Path

import pytest

from hypnod.daemon import restaging, totals
from hypnod.daemon.listeners import BedHandle
from hypnod.models.bundle import load_model
from hypnod.pipeline.hindsight import Hindsight
from hypnod.reports.report import report_on
from hypnod.reports.stored import of_store
from hypnod.store.nights import open_store
from tests.support.nights import store_night, sure
from tests.support.rig import Rig, signal


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(BedHandle, "home_assistant", property(bool, lambda *_: None), raising=False)
    monkeypatch.setattr("hypnod.daemon.restaging.LEAST_KEPT_EPOCHS", 4)
    monkeypatch.setattr("hypnod.store.restaged.LEAST_KEPT_EPOCHS", 4)
    rig = Rig(tmp_path, idle_end_s=120)
    rig.step_s = 1
    yield rig
    rig.close()


def settled(rig, until_s):
    """The totals that the broker retains, once the work on other threads is done."""
    rig.wait_until(until_s)
    for thread in (restaging._thread, totals._thread):
        thread.submit(int).result()
    rig.wait_until(until_s + 3)
    return [m.payload for m in rig.published if m.topic.endswith("/summary")][-1]


def test_the_totals_follow_a_dropout_and_a_mark_that_another_process_corrects(rig):
    rig.hear(signal(0, 120))
    assert rig.nights[0].id in settled(rig, 300)
    rig.hear(signal(360, 480))
    assert settled(rig, 482) == ""
    rig.command("end")
    settled(rig, 500)
    first, second = rig.nights
    whole = report_on(of_store(rig.settings.state_dir, second.id)).as_json()
    assert (whole["name"], whole["time_in_bed_min"]) == (first.id, 8)
    assert rig.on("summary")[-1]["night"] == first.id
    with open_store(rig.settings.state_dir, write=True) as store:
        store.set_mark(first.id, "lights_off", first.start + timedelta(minutes=6))
        assert store.connection.execute("SELECT count(*) FROM restaged").fetchone() == (2,)
    settled(rig, 540)
    marked = report_on(of_store(rig.settings.state_dir, first.id)).as_json()
    assert rig.on("summary")[-1]["stage_min"] == marked["stage_min"] != whole["stage_min"]


def test_kept_hindsight_gives_the_same_night_until_an_epoch_is_revised(run, monkeypatch):
    state, model = Path("state"), Hindsight.of(load_model()).dump()
    views = {"eeg": "observed", "ecg": "imputed", "resp": "imputed"}
    night = store_night(state, [sure("N2", views=views)] * 130, model="m", hindsight=model)
    first = of_store(state, night)
    with monkeypatch.context() as patch:
        patch.delattr(Hindsight, "restage")
        assert of_store(state, night).results == first.results
    with open_store(state, write=True) as store:
        revise = "UPDATE epochs SET message = json_set(message, '$.p_apnoea', 0.5) WHERE number = 7"
        store.connection.execute(revise)
        assert of_store(state, night).results[7].p_apnoea == 0.5
        store.delete(night)
        assert not store.connection.execute("SELECT * FROM restaged").fetchall()
