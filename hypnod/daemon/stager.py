"""Stages closed epochs: new signal, late signal, a backlog and a restart alike.

A night's monitor is restored from the last snapshot before the first epoch that needs a result, and
analyses the epochs from there on. Those before that first one only bring it up to date.
"""

import logging
from collections.abc import Callable, Sequence
from typing import Final

from hypnod.daemon.logs import warn_rarely
from hypnod.daemon.night_run import NightRun
from hypnod.daemon.site import Site
from hypnod.pipeline.monitor import Monitor, analyse_batch
from hypnod.pipeline.result import Result
from hypnod.sensors.signals import OTHER, Epoch
from hypnod.sensors.windowing import whole_epochs

BATCH: Final = 64
"""The epochs that one step stages. More save little per epoch, and delay the first result."""
SNAPSHOT_EVERY: Final = 16

Publish = Callable[[NightRun, Epoch, Result], None]

log = logging.getLogger(__name__)


def stage(runs: Sequence[NightRun], site: Site, publish: Publish) -> None:
    """Stage up to about `BATCH` epochs, those of the nights with the fewest first."""
    budget = BATCH
    while budget > 0 and (runs := sorted((r for r in runs if r.waiting), key=lambda r: r.waiting)):
        slices = {}
        for run in runs:
            if budget > 0:
                slices[run] = _next_epochs(run, site)
                budget -= len(slices[run])
        try:
            batch = [
                (run, run.samples.epoch(n)) for run, numbers in slices.items() for n in numbers
            ]
            results = analyse_batch([(monitor_of(r, site), _without_others(e)) for r, e in batch])
        except Exception:
            for run, numbers in slices.items():
                _stage_one_by_one(run, numbers.stop, site, publish)
        else:
            for (run, epoch), result in zip(batch, results, strict=True):
                _take(run, epoch, result, publish)


def monitor_of(run: NightRun, site: Site) -> Monitor:
    if run.monitor is None:
        run.cursor, snapshot = run.samples.snapshot(not_after=run.first_unsettled)
        run.monitor = site.monitor(snapshot)
    return run.monitor


def keep_snapshot(run: NightRun) -> None:
    if run.monitor and run.cursor and run.cursor not in run.progress.samples.snapshots:
        run.samples.keep_snapshot(run.cursor, run.monitor.dump())


def _next_epochs(run: NightRun, site: Site) -> range:
    """The epochs up to the next snapshot, which is taken when the monitor reaches it."""
    monitor_of(run, site)
    # Where a sensor has stopped, its buffer may follow, and then needs no earlier samples.
    stopped_in = {whole_epochs(sensor.end_s) for sensor in run.timing.sensors.values()}
    if not run.cursor % SNAPSHOT_EVERY or run.cursor in stopped_in:
        keep_snapshot(run)
    regular = (run.cursor // SNAPSHOT_EVERY + 1) * SNAPSHOT_EVERY
    stops = (regular, run.timing.closed, *(n for n in stopped_in if n > run.cursor))
    return range(run.cursor, min(stops))


def _stage_one_by_one(run: NightRun, stop: int, site: Site, publish: Publish) -> None:
    """Retry a batch that has raised, so that only the epoch at fault is lost."""
    run.monitor = None
    monitor = monitor_of(run, site)
    for number in range(run.cursor, stop):
        before = monitor.dump()
        try:
            epoch = run.samples.epoch(number)
            (result,) = analyse_batch([(monitor, _without_others(epoch))])
        except Exception:
            monitor = run.monitor = site.monitor(before)
            if number >= run.first_unsettled:
                _log_failure(run)
            _advance(run, number)
        else:
            _take(run, epoch, result, publish)


def _take(run: NightRun, epoch: Epoch, result: Result, publish: Publish) -> None:
    try:
        if epoch.number >= run.first_unsettled:
            publish(run, epoch, result)
    except Exception:
        _log_failure(run)
    _advance(run, epoch.number)


def _advance(run: NightRun, number: int) -> None:
    progress = run.progress
    run.cursor = number + 1
    progress.staged = max(progress.staged, run.cursor)
    if progress.revising_from is not None:
        first = max(progress.revising_from, run.cursor)
        progress.revising_from = first if first < progress.staged else None


def _without_others(epoch: Epoch) -> Epoch:
    return Epoch(epoch.number, tuple(w for w in epoch.windows if w.sensor.kind != OTHER))


def _log_failure(run: NightRun) -> None:
    run.figures.failed_epochs += 1
    bed, text = run.night.bed, "%s: an epoch could not be staged"
    warn_rarely(log, (bed, "staging"), text, bed, level=logging.ERROR, exc_info=True)
