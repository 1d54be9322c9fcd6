"""Turns a result into messages and a row, and appends its epoch to the recording."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any, Final

from hypnod.daemon.logs import warn_rarely
from hypnod.daemon.night_run import NightRun
from hypnod.daemon.site import Site
from hypnod.formats.recorder import Recorder
from hypnod.messages import VALID_FOR_S, Published, SensorRank, SensorsMessage, StageMessage
from hypnod.pipeline.result import Result
from hypnod.sensors.signals import Epoch
from hypnod.store.changes import Change, Outgoing
from hypnod.store.nights import at
from hypnod.terms import EPOCH_S

_FROM_RESULT: Final = [name for name in StageMessage.model_fields if hasattr(Result, name)]

log = logging.getLogger(__name__)


def publish_result(
    run: NightRun, epoch: Epoch, result: Result, site: Site, zero_s: float | None, wall_s: float
) -> None:
    """An epoch's first result is a `stage`, and one that differs from the stored a `revision`.

    `zero_s` is the Unix time of a live night's first sample. An epoch that is added to a finished
    night is a revision too, since the `stage` topic never goes back in time.
    """
    _record(run, epoch)
    if conflicting := [
        name for name in run.timing.conflicting(epoch.number) if name in result.sensors
    ]:
        sensors = dict(result.sensors)
        for name in conflicting:
            sensors[name] = "conflict"
        result = replace(result, sensors=sensors, reliable=False)
    ended_s = math.inf if zero_s is None else zero_s + (epoch.number + 1) * EPOCH_S
    message = _stage_message(run, result, min(ended_s, wall_s) + VALID_FOR_S, site.model.id)
    change = Change(message.bed, night=run.row, spectrum=result.spectrum)
    if epoch.number >= run.progress.staged and not run.progress.is_finished:
        run.figures.count(message, result, {w.sensor.name: w.sensor.kind for w in epoch.windows})
        _as_stage(change, run, message, result, site)
    elif not _is_stored(message, site):
        _as_revision(change, run, message, site)
    else:
        return
    site.put(change)


def _is_stored(message: StageMessage, site: Site) -> bool:
    if (text := site.writer.stage_message(message.night, message.epoch)) is None:
        return False
    times = {"start": message.start, "valid_until": message.valid_until}
    return StageMessage.model_validate_json(text).model_copy(update=times) == message


def _as_revision(change: Change, run: NightRun, message: StageMessage, site: Site) -> None:
    """A revision makes no events, so that none is retracted or comes out of order."""
    run.figures.revised_epochs += 1
    payload, topic = message.model_dump_json(), site.topics.revision(message.bed)
    change.messages = [Outgoing(topic, payload, "revision", night=message.night)]
    change.epoch, change.revised, change.published = (message.epoch, payload), True, [message]


def _as_stage(
    change: Change, run: NightRun, message: StageMessage, result: Result, site: Site
) -> None:
    night, bed, topics = message.night, message.bed, site.topics
    for name, state in result.sensors.items():
        if state == "wrong_unit" and name not in run.advised:
            run.advised.add(name)
            text = "%s: %s has an implausible amplitude; give its true unit under `units:`"
            log.warning(text, bed, name)
    payload = message.model_dump_json()
    published: list[Published] = [message]
    outgoing = [Outgoing(topics.stage(bed), payload, "stage", run.closed_s, night=night)]
    if result.ranking != run.ranking:
        run.ranking = result.ranking
        ranking = tuple(
            SensorRank(name=s.name, view=s.view, score=round(s.score, 4), selected=s.selected)
            for s in result.ranking
        )
        sensors = SensorsMessage(bed=bed, night=night, epoch=result.epoch, ranking=ranking)
        published.append(sensors)
        outgoing.append(
            Outgoing(topics.sensors(bed), sensors.model_dump_json(), "state", night=night)
        )
    for event in run.events.update(message):
        published.append(event)
        outgoing.append(Outgoing(topics.event(bed), event.model_dump_json(), "event", night=night))
    change.messages, change.epoch, change.published = outgoing, (result.epoch, payload), published


def _stage_message(run: NightRun, result: Result, valid_until_s: float, model: str) -> StageMessage:
    night = run.night
    return StageMessage(
        id=f"{night.id}/{result.epoch}",
        bed=night.bed,
        night=night.id,
        start=night.start + timedelta(seconds=result.epoch * EPOCH_S),
        valid_until=at(valid_until_s),
        simulated=night.simulated,
        model=model,
        **{name: _rounded(getattr(result, name)) for name in _FROM_RESULT},
    )


def _rounded(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 4)
    if isinstance(value, Mapping):
        return {key: _rounded(item) for key, item in value.items()}
    return value


def _record(run: NightRun, epoch: Epoch) -> None:
    """It runs before the commit, so a crash leaves no gap. A write error only leaves a gap."""
    if run.recording is None:
        return
    try:
        if run.recorder is None:
            run.recording.parent.mkdir(parents=True, exist_ok=True)
            run.recorder = Recorder(run.recording, run.night.start, simulated=run.night.simulated)
        run.recorder.write(epoch)
    except Exception as error:
        run.recorder = None
        run.figures.recorder_errors += 1
        bed, text = run.night.bed, "%s: cannot record the signals: %s"
        warn_rarely(log, (bed, "record"), text, bed, error, level=logging.ERROR)
