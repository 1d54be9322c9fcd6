"""The work of the staging thread: epochs to results, results to messages, signals to disk."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import islice
from typing import Any, Final

import msgspec

from hypnod.daemon.logs import warn_rarely
from hypnod.daemon.shared import Shared
from hypnod.daemon.work import NightRun, NightWork
from hypnod.formats.recorder import Recorder
from hypnod.messages import VALID_FOR_S, Published, SensorRank, SensorsMessage, StageMessage
from hypnod.pipeline.monitor import Monitor, analyse_batch
from hypnod.pipeline.result import Result
from hypnod.sensors.merging import merge
from hypnod.sensors.packing import pack_windows, unpack_windows
from hypnod.sensors.signals import OTHER, Epoch
from hypnod.store.changes import Change, KeptEpoch, Outgoing
from hypnod.store.nights import at
from hypnod.terms import EPOCH_S

CONTEXT_EVERY: Final = 16
"""A live night's context is kept about this often, for a revision to start from."""
_FROM_RESULT: Final = [name for name in StageMessage.model_fields if hasattr(Result, name)]

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class _Job:
    """One night's progress through a batch."""

    work: NightWork
    context: bytes
    slices: deque[list[Epoch]]
    first_changed: int
    """Earlier epochs are analysed only to bring the context up to it."""
    changes: list[Change] = field(default_factory=list)


def stage(steps: Sequence[Change | NightWork], shared: Shared) -> list[Change]:
    """The steps in their order, each night's work replaced by the changes that it makes."""
    jobs = {}
    for work in (step for step in steps if isinstance(step, NightWork)):
        try:
            jobs[work] = _plan(work)
        except Exception:
            # The journal would bring the same samples back after every restart.
            _log_failure(work.run)
            jobs[work] = _plan(replace(work, late=[]))
    while active := [job for job in jobs.values() if job.slices]:
        batch = [(job, job.slices.popleft()) for job in active]
        results = iter(_analyse(batch, shared))
        for job, epochs in batch:
            context: bytes | None = job.context
            for epoch, result in zip(epochs, islice(results, len(epochs)), strict=True):
                if epoch.number >= job.first_changed:
                    job.changes.append(_change(job.work, epoch, result, context, shared))
                    _record(job.work, epoch)
                context = None
            if monitor := job.work.run.monitor:
                job.context = monitor.dump()
    changes: list[Change] = []
    for step in steps:
        changes += _finish(jobs[step]) if isinstance(step, NightWork) else [step]
    return changes


def _plan(work: NightWork) -> _Job:
    run, context, epochs = work.run, work.run.checkpoint.context, work.closed
    first_changed = run.checkpoint.next_epoch
    if work.late:
        stored = _revisable(work)
        merged = merge([*stored, *work.closed], work.late, run.figures.merged_samples)
        changed = (old.number for old, new in zip(stored, merged, strict=False) if new is not old)
        first_changed, epochs = next(changed, first_changed), merged[len(stored) :]
        if first_changed < run.checkpoint.next_epoch:
            starts = [e for e in work.kept if e.number <= first_changed and e.context is not None]
            start = starts[-1]
            context, run.monitor = start.context or b"", None
            epochs = [epoch for epoch in merged if epoch.number >= start.number]
    before = [epoch for epoch in epochs if epoch.number < first_changed]
    size = len(epochs) + 1 if work.zero_s is None else CONTEXT_EVERY
    slices = [before, *(epochs[n : n + size] for n in range(len(before), len(epochs), size))]
    return _Job(work, context, deque(filter(None, slices)), first_changed)


def _revisable(work: NightWork) -> list[Epoch]:
    """The stored epochs that run unbroken from one with a context up to the last."""
    epochs: list[Epoch] = []
    usable = 0
    for expected, kept in enumerate(reversed(work.kept), 1):
        if kept.number != work.run.checkpoint.next_epoch - expected:
            break
        try:
            epochs.append(unpack_windows(kept.number, kept.windows))
        except msgspec.DecodeError:
            break
        if kept.context is not None:
            usable = len(epochs)
    return epochs[:usable][::-1]


def _analyse(batch: Sequence[tuple[_Job, list[Epoch]]], shared: Shared) -> list[Result | None]:
    """If the batch raises, retry epoch by epoch, so that only the failing one is lost."""

    def monitor_of(run: NightRun, context: bytes) -> Monitor:
        run.monitor = run.monitor or shared.monitor(context)
        return run.monitor

    try:
        pairs = [
            (monitor_of(job.work.run, job.context), _without_others(epoch))
            for job, epochs in batch
            for epoch in epochs
        ]
        return list(analyse_batch(pairs))
    except Exception:
        results: list[Result | None] = []
    for job, epochs in batch:
        run, context = job.work.run, job.context
        for epoch in epochs:
            run.monitor = None
            try:
                results += analyse_batch([(monitor_of(run, context), _without_others(epoch))])
                context = monitor_of(run, context).dump()
            except Exception:
                results.append(None)
                run.monitor = shared.monitor(context)
                _log_failure(run)
    return results


def _without_others(epoch: Epoch) -> Epoch:
    return Epoch(epoch.number, tuple(w for w in epoch.windows if w.sensor.kind != OTHER))


def _log_failure(run: NightRun) -> None:
    run.figures.failed_epochs += 1
    bed, text = run.night.bed, "%s: an epoch could not be staged"
    warn_rarely(log, (bed, "staging"), text, bed, level=logging.ERROR, exc_info=True)


def _finish(job: _Job) -> Iterator[Change]:
    work, run = job.work, job.work.run
    yield from job.changes
    next_epoch = work.closed[-1].number + 1 if work.closed else run.checkpoint.next_epoch
    run.checkpoint = replace(
        run.checkpoint, next_epoch=next_epoch, context=job.context, followed_s=work.followed_s
    )
    if work.closed or not work.night.end:
        yield Change(work.night.bed, night=work.night, checkpoint=run.checkpoint)


def _change(
    work: NightWork, epoch: Epoch, result: Result | None, context: bytes | None, shared: Shared
) -> Change:
    change = Change(work.night.bed, night=work.night, spectrum=result.spectrum if result else None)
    try:
        if work.zero_s is not None:
            change.kept = _keep(work.run, epoch, context)
        if result and epoch.number < work.run.checkpoint.next_epoch:
            _revise(change, work, _stage_message(work, result, shared.model.id), shared)
        elif result:
            _publish(change, work, epoch, result, shared)
    except Exception:
        _log_failure(work.run)
    return change


def _keep(run: NightRun, epoch: Epoch, context: bytes | None) -> KeptEpoch:
    if run.checkpoint.next_epoch <= epoch.number < run.context_due:
        context = None
    if context is not None:
        run.context_due = epoch.number + CONTEXT_EVERY // 2
    return KeptEpoch(epoch.number, context, pack_windows(epoch))


def _revise(change: Change, work: NightWork, message: StageMessage, shared: Shared) -> None:
    """A revision makes no events, so that none is retracted or comes out of order."""
    if text := work.kept[message.epoch - work.kept[-1].number - 1].message:
        times = {"start": message.start, "valid_until": message.valid_until}
        if StageMessage.model_validate_json(text).model_copy(update=times) == message:
            return
    work.run.figures.revised_epochs += 1
    payload, topic = message.model_dump_json(), shared.topics.revision(message.bed)
    change.messages = [Outgoing(topic, payload, "revision", night=message.night)]
    change.epoch, change.revised, change.published = (message.epoch, payload), True, [message]


def _publish(change: Change, work: NightWork, epoch: Epoch, result: Result, shared: Shared) -> None:
    run, night, bed, topics = work.run, work.night.id, work.night.bed, shared.topics
    message = _stage_message(work, result, shared.model.id)
    run.figures.count(message, result, {w.sensor.name: w.sensor.kind for w in epoch.windows})
    for name, state in result.sensors.items():
        if state == "wrong_unit" and name not in run.advised:
            run.advised.add(name)
            text = "%s: %s has an implausible amplitude; give its true unit under `units:`"
            log.warning(text, bed, name)
    payload = message.model_dump_json()
    closed_s = work.closed_s[epoch.number - work.closed[0].number]
    published: list[Published] = [message]
    outgoing = [Outgoing(topics.stage(bed), payload, "stage", closed_s, night=night)]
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


def _stage_message(work: NightWork, result: Result, model: str) -> StageMessage:
    night = work.night
    ended_s = math.inf if work.zero_s is None else work.zero_s + (result.epoch + 1) * EPOCH_S
    return StageMessage(
        id=f"{night.id}/{result.epoch}",
        bed=night.bed,
        night=night.id,
        start=night.start + timedelta(seconds=result.epoch * EPOCH_S),
        valid_until=at(min(ended_s, time.time()) + VALID_FOR_S),
        simulated=night.simulated,
        model=model,
        **{name: _rounded(getattr(result, name)) for name in _FROM_RESULT},
    )


def _rounded(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _rounded(item) for key, item in value.items()}
    return round(value, 4) if isinstance(value, float) else value


def _record(work: NightWork, epoch: Epoch) -> None:
    """Runs before the commit, so a crash leaves no gap. A write error only leaves a gap."""
    run, night = work.run, work.night
    if run.recording is None:
        return
    try:
        if run.recorder is None:
            run.recording.parent.mkdir(parents=True, exist_ok=True)
            run.recorder = Recorder(run.recording, night.start, simulated=night.simulated)
        run.recorder.write(epoch)
    except Exception as error:
        run.recorder = None
        run.figures.recorder_errors += 1
        text = "%s: cannot record the signals: %s"
        warn_rarely(log, (night.bed, "record"), text, night.bed, error, level=logging.ERROR)
