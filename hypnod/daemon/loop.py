"""The live path, from received messages to stored results, as one synchronous step.

The daemon calls `step` on its worker thread, and the tests call it on a made-up clock.
"""

import logging
import math
import sqlite3
import time
from collections.abc import Callable, Collection, Sequence
from typing import Final

from hypnod.daemon import stager
from hypnod.daemon.bed import Bed
from hypnod.daemon.clock import Moment
from hypnod.daemon.inbox import MessageBatch
from hypnod.daemon.ingest import decode, ingest, replay
from hypnod.daemon.logs import log_fault, warn_rarely
from hypnod.daemon.night_run import NightRun
from hypnod.daemon.plans import CheckedBed
from hypnod.daemon.results import publish_result
from hypnod.daemon.site import Site
from hypnod.daemon.upgrade import first_state, waiting_messages
from hypnod.errors import HypnodError
from hypnod.messages import Published
from hypnod.pipeline.result import Result
from hypnod.sensors.signals import Epoch
from hypnod.store.beds import BedState
from hypnod.store.history import History
from hypnod.store.records import BedLog

GATHER_S: Final = 0.45
"""The interval between batches that are not full. Batching cuts the cost per epoch."""
SYNC_EVERY_S: Final = 1.0
POLL_EVERY_S: Final = 0.1
TIDY_EVERY_S: Final = 0.5
RETENTION_EVERY_S: Final = 600.0
_ERASED_AT_ONCE: Final = 4
_RECENT_EPOCHS: Final = 10_000
"""Stored epochs that are read back at a start, over all beds, for the page and the events."""

log = logging.getLogger(__name__)


class StagingLoop:
    def __init__(
        self, site: Site, memory_bytes: float, on_event_loop: Callable[[Callable[[], None]], None]
    ) -> None:
        """`on_event_loop` runs a function on the thread that owns the ward, and waits for it."""
        self.site = site
        self.beds: dict[str, Bed] = {}
        """Other threads read it, so it is replaced and never changed."""
        self.retention_days: float | None = None
        self.on_message: Callable[[Published], None] = site.ward.show
        """Called on the event loop for each message, once it is stored."""
        self._expired: set[str] = set()
        """The nights that retention has deleted and logged, until the store has tidied up."""
        self.on_bed_gone: Callable[[str], None] = site.ward.remove
        self.waiting_epochs = 0
        self.has_more = False
        """Whether the next step should follow at once."""
        self.commits = 0
        """A counter that rises whenever the outbox may have new messages."""
        self._memory_bytes = memory_bytes
        self._on_event_loop = on_event_loop
        self._to_stage: dict[str, NightRun] = {}
        self._to_erase: dict[str, None] = {}
        self._leaving: set[str] = set()
        self._due_s: dict[str, float] = {}
        self._started_s: float | None = None
        self._was_failing = False

    def step(self, now: Moment, batch: MessageBatch) -> None:
        site, writer = self.site, self.site.writer
        # 1. Messages are decoded into blocks.
        heard = [
            (self.beds[name], sent) for name, sent in batch.messages.items() if name in self.beds
        ]
        for bed, messages in heard:
            for message in messages:
                decode(bed, message)
        # 2. They are appended to the log, and the timeline places their blocks.
        for bed, messages in heard:
            bed.set_clock(now)
            site.unsaved_from.setdefault(bed.name, writer.log.end)
            for message in messages:
                ingest(bed, message)
        # 3. Features that cannot wait for an epoch read the newest samples.
        for bed, _ in heard:
            bed.listeners.hear(now.wall_s)
            self._follow_up(bed)
        # 4. Time passes, which closes the epochs that nothing will complete.
        if self._is_due("poll", POLL_EVERY_S, now):
            self._poll(now, batch)
        # 5. Closed epochs are read from the log and staged, from a snapshot where signal was late.
        self._stage(now)
        self._let_go()
        if self._is_due("tidy", TIDY_EVERY_S, now):
            self._tidy(now)
        # 6. The log is synced. One transaction stores the results, the outbox and the beds' states.
        is_time = self._is_due("sync", SYNC_EVERY_S, now)
        if site.to_save or is_time or (self._to_erase and not writer.failure):
            self.commit()
        if is_time or batch.must_sync:
            writer.sync()
        else:
            writer.write_log()
        self._make_calls()
        self.waiting_epochs = sum(run.waiting for run in self._to_stage.values())
        self.has_more = (
            bool(batch.unfinished or site.to_save) or self.waiting_epochs >= stager.BATCH
        )

    def add(
        self, checked: Sequence[CheckedBed], now: Moment, leaving: Collection[str] = ()
    ) -> None:
        """Start beds from their stored states. The first call also replays the log.

        Beds that are `leaving` are started only to finish their last night.
        """
        site, topics = self.site, self.site.topics
        recent = min(max(_RECENT_EPOCHS // max(len(checked), 1), 20), 200)
        added: dict[int, tuple[Bed, CheckedBed, History, int]] = {}
        for one in checked:
            name = one.plan.name
            history = site.writer.history(name, recent, (topics.stage(name), topics.sensors(name)))
            state = BedState.load(history.state)
            replay_after = state.address if state else 0
            bed_log = BedLog(site.writer.log, name, 0)
            state = state or first_state(history, one.sources, one.identity, bed_log)
            bed = Bed(one, state, history, site, now)
            bed.is_leaving = name in leaving
            if history.earlier_format:
                for message in waiting_messages(history.earlier_format, now):
                    decode(bed, message)
                    ingest(bed, message)
            added[bed_log.bed_hash] = bed, one, history, replay_after
        if self._started_s is None:
            self._started_s = now.now_s
            for record in site.writer.log.records(site.writer.replay_from):
                if (found := added.get(record.bed_hash)) and record.address > found[-1]:
                    replay(found[0], record)
        self.beds = self.beds | {bed.name: bed for bed, *_ in added.values()}
        for bed, one, history, _ in added.values():
            bed.resume(one.identity, history)
            if bed.is_leaving:
                self.remove([bed.name])
            self._follow_up(bed)
        self.commit()

    def remove(self, names: Collection[str]) -> None:
        """End the beds' nights. Each goes once all that it has acknowledged is staged."""
        for name in names:
            self._leaving.add(name)
            self.beds[name].leave()
            self._follow_up(self.beds[name])

    def stop(self, names: Collection[str]) -> None:
        """Store the beds as they are, so that `add` can go on with them."""
        beds = [self.beds[name] for name in names if name in self.beds]
        for bed in beds:
            bed.stop()
        self.commit()
        for bed in beds:
            bed.listeners.close()
            self._to_stage.pop(bed.name, None)
            self._to_erase.pop(bed.name, None)
            self._leaving.discard(bed.name)
            self.site.to_save.discard(bed.name)
        self.beds = {name: bed for name, bed in self.beds.items() if name not in names}
        self._make_calls()

    def commit(self) -> None:
        """Store the waiting changes, each with its bed's state, and then show them."""
        site, writer = self.site, self.site.writer
        erasing = [] if writer.failure else list(self._to_erase)[:_ERASED_AT_ONCE]
        beds = [self.beds[name] for name in {*site.to_save, *erasing} if name in self.beds]
        facts: dict[str, bytes] = {}
        if beds:
            site.tell(lambda: facts.update((bed.name, site.ward.save(bed.name)) for bed in beds))
            self._make_calls()
        states = {bed.name: bed.save(facts.get(bed.name, b"")) for bed in beds}
        for name in states:
            site.unsaved_from.pop(name, None)
        changes, site.changes, site.to_save = site.changes, [], set()
        # The addresses were noted in rising order, so the first is the lowest.
        writer.commit(changes, states, next(iter(site.unsaved_from.values()), writer.log.end))
        self._report_failure()
        self.commits += any(change.messages for change in changes)
        self._erase([bed for bed in beds if bed.state.must_erase])
        for change in changes:
            bed = self.beds.get(change.bed)
            for message in change.published:
                site.tell(self.on_message, message)
                if bed and not change.revised:
                    bed.listeners.show(message)
            if bed and bed.listeners.is_busy:
                bed.poll_s = -math.inf
        self._make_calls()

    def _is_due(self, task: str, every_s: float, now: Moment) -> bool:
        if now.now_s < self._due_s.get(task, -math.inf) + every_s:
            return False
        self._due_s[task] = now.now_s
        return True

    def _follow_up(self, bed: Bed) -> None:
        try:
            run = bed.follow_up()
        except Exception:
            run = None
            log_fault(log, bed.name, "follow-up")
        if run:
            self._to_stage[bed.name] = run
        elif self._to_stage:
            self._to_stage.pop(bed.name, None)

    def _poll(self, now: Moment, batch: MessageBatch) -> None:
        now_s = now.now_s
        for bed in [bed for bed in self.beds.values() if now_s >= bed.poll_s]:
            if bed.name in batch.unfinished:
                bed.note_wait(now_s - batch.unfinished[bed.name])
                continue
            try:
                bed.poll(now)
            except Exception:
                log_fault(log, bed.name, "poll")
            run = self._to_stage.get(bed.name)
            closed_s = run.closed_s if run and not run.timing.is_played else None
            bed.note_wait(now.wall_s - (closed_s or now.wall_s))
            self._follow_up(bed)

    def _stage(self, now: Moment) -> None:
        runs = list(self._to_stage.values())
        if not runs:
            return
        is_full = sum(run.waiting for run in runs) >= stager.BATCH
        is_awaited = any(run.timing.ending or run.waiting > 1 for run in runs)
        if not self._is_due("stage", 0 if is_full or is_awaited else GATHER_S, now):
            return

        def publish(run: NightRun, epoch: Epoch, result: Result) -> None:
            zero_s = self.beds[run.night.bed].nights.zero_s(run)
            publish_result(run, epoch, result, self.site, zero_s, now.wall_s)

        began_s, before = time.monotonic(), [(run.cursor, run.waiting) for run in runs]
        stager.stage(runs, self.site, publish)
        self.site.metrics.staging.observe(time.monotonic() - began_s)
        for run, was in zip(runs, before, strict=True):
            if (run.cursor, run.waiting) != was:
                bed = self.beds[run.night.bed]
                bed.set_clock(now)
                self.site.to_save.add(bed.name)
                if not run.waiting:
                    bed.figures.unstaged_bytes = 0
                self._follow_up(bed)

    def _let_go(self) -> None:
        """Drop the removed beds that are idle, after overwriting their records."""
        for bed in [self.beds[name] for name in self._leaving if self.beds[name].is_idle]:
            self.commit()
            if bed.is_idle:
                self.stop([bed.name])
                self.site.writer.commit((), {bed.name: None})
                self.site.tell(self.on_bed_gone, bed.name)

    def _erase(self, beds: Sequence[Bed]) -> None:
        """Erase the records that just-stored beds no longer need, a few beds per step."""
        for index, bed in enumerate(sorted(beds, key=lambda bed: not bed.is_leaving)):
            self._to_erase[bed.name] = None
            if not self.site.writer.failure and (index < _ERASED_AT_ONCE or bed.is_leaving):
                # After a failure it is tried again when the bed is next stored.
                del self._to_erase[bed.name]
                try:
                    bed.erase()
                except OSError as error:
                    text = "%s: cannot overwrite the signal of an ended night: %s"
                    warn_rarely(log, "erase", text, bed.name, error.strerror, level=logging.ERROR)

    def _report_failure(self) -> None:
        failure = self.site.writer.failure
        if failure:
            text = "cannot write to the store: %s; results are published, and held in memory"
            warn_rarely(log, "store", text, failure, level=logging.ERROR)
        elif self._was_failing:
            log.warning("the store can be written again")
            self.commits += 1
        self._was_failing = bool(failure)

    def _tidy(self, now: Moment) -> None:
        site, writer = self.site, self.site.writer
        days = self.retention_days
        if days and self._is_due("retention", min(RETENTION_EVERY_S, days * 86400 / 10), now):
            self._apply_retention(days, now)
        # Nights are also deleted by other processes.
        for night in writer.tidy():
            if night not in self._expired:
                log.info("night %s has been deleted from the command line", night)
            self._expired.discard(night)
            self.commits += 1
            site.tell(site.ward.forget, night)
            if bed := self.beds.get(night.partition("/")[0]):
                bed.forget_night(night)
                self._follow_up(bed)
        if lost := writer.log.tidy(now.now_s, self._memory_bytes):
            text = "queue_mb of signal is waiting for the disk, so the oldest %d MB are given up"
            warn_rarely(log, "queue", text, lost / 1e6, level=logging.ERROR)
            for bed in self.beds.values():
                bed.nights.keep_results_of_lost_samples()
        if not writer.failure and self._is_due("remove", 10 * TIDY_EVERY_S, now) and self.beds:
            beds = self.beds.values()
            needed = (writer.stored_replay_from, *(bed.oldest_address for bed in beds))
            # A log written with another number of shards is kept until every shard has read it.
            running_s = now.now_s - (self._started_s or 0)
            is_read = running_s > max(bed.plan.idle_end_s for bed in beds)
            writer.log.remove_before(int(min(needed)), of_others=is_read)

    def _apply_retention(self, days: float, now: Moment) -> None:
        writer = self.site.writer
        for bed in self.beds.values():
            bed.limit_age(days * 86400)
        try:
            for night in writer.store.ended_before(now.wall_s - days * 86400):
                if writer.shard.has(night.bed):
                    writer.store.delete(night.id)
                    self._expired.add(night.id)
                    log.info("night %s is deleted after %g days", night.id, days)
        except (sqlite3.Error, OSError, HypnodError) as error:
            log.error("cannot delete old nights: %s", error)

    def _make_calls(self) -> None:
        calls, self.site.calls = self.site.calls, []

        def make() -> None:
            for function, arguments in calls:
                try:
                    function(*arguments)
                except Exception:
                    log_fault(log, "the page", "call")

        if calls:
            self._on_event_loop(make)
