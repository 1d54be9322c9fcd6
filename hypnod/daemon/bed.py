"""One bed: it passes the log's records to its timeline, and acts on the outcome."""

import logging
import math
from typing import Final

from hypnod.daemon import now as provisional
from hypnod.daemon import outlets, pauses, restaging, totals
from hypnod.daemon.clock import Moment
from hypnod.daemon.listeners import BedHandle, Listeners
from hypnod.daemon.metrics import BedFigures
from hypnod.daemon.night_run import NightRun
from hypnod.daemon.nights import BedNights
from hypnod.daemon.plans import CheckedBed
from hypnod.daemon.site import Site
from hypnod.daemon.stager import keep_snapshot
from hypnod.daemon.status import SLOW_S, STOPPED_REMEDY, StatusReporter
from hypnod.messages import NightReply
from hypnod.sensors.signals import OTHER, Block
from hypnod.sources.replay import WRITER_PAUSE_S, Follow
from hypnod.store.beds import BedState, needed_addresses
from hypnod.store.changes import Change, Outgoing
from hypnod.store.history import History
from hypnod.store.records import BedLog, NoteRecord, pack
from hypnod.terms import EPOCH_S
from hypnod.timeline.context import BlockHeader, Context
from hypnod.timeline.timeline import Timeline

LISTENERS: Final = (
    provisional.listen,
    pauses.listen,
    outlets.listen,
    restaging.listen,
    totals.listen,
)
"""Each returns a bed's listener, or None if its settings turn the feature off."""
STEADY_TICK_S: Final = 5.0
SAVE_EVERY_S: Final = 55.0
"""Even if no epoch closes, the state is stored this often, which bounds what a restart reads."""
_MAX_EARLY_MARKERS: Final = 100

log = logging.getLogger(__name__)


class Bed:
    """`state` holds all that must survive a restart. Other threads may call `read_last`."""

    def __init__(
        self, checked: CheckedBed, state: BedState, history: History, site: Site, now: Moment
    ) -> None:
        self.name, self.plan, self.sources = checked.plan.name, checked.plan, checked.sources
        self.state, self.site, self.now = state, site, now
        self.failed = checked.fault is not None
        self.has_played = False
        """Whether playback of its files is over, or is not to begin."""
        self.is_leaving = False
        """Whether it has been removed, and stays only until its last night is finished."""
        self.log = BedLog(site.writer.log, self.name, state.address)
        self.oldest_address: float = 0
        """The lowest address in the log that its stored state needs."""
        self.poll_s = -math.inf
        """Before this time on the monotonic clock, a poll would do nothing."""
        # The bed's clock goes on from where it was stored, by the time that has passed since then.
        started_s = max(now.wall_s - state.skew_s, state.time_s)
        self.time_s = state.time_s
        """The latest time reached on the bed's steady clock. It lags during a backlog."""
        self._offset_s = started_s - now.now_s
        self._tick_s = -math.inf
        self._saved_s = now.now_s
        state.skew_s = now.wall_s - started_s

        self.figures = site.metrics.beds.setdefault(self.name, BedFigures())
        self.nights = BedNights(checked, state, history, self.log, self.figures, site)
        pause_s = WRITER_PAUSE_S if self.sources.followed else 0
        plan, dropped = self.plan, self.figures.dropped
        context = Context(
            self.nights, dropped, plan.grace_s, plan.idle_end_s, plan.limits.sensors, pause_s
        )
        self.timeline = Timeline(state.timeline, context, restarted_s=started_s)
        self.status = StatusReporter(self.name, self.sources, self.figures, site)
        handle = BedHandle(plan, state, self.nights, self.status, site, history.events)
        self.listeners = Listeners(handle, LISTENERS)
        for night_id in history.deleted:
            self.forget_night(night_id)
        self.nights.keep_results_of_lost_samples()
        self._show_history(history, checked.cause)
        site.put(site.discovery(self.name))

    def resume(self, identity: str, history: History) -> None:
        """Call it once the log has been read again, before the sources start."""
        state = self.state
        self.time_at(self.now.now_s)
        if state.sources != identity:
            self.timeline.end_night("removed" if self.is_leaving else "source", self.time_s)
            state.sources, state.played_s, self.has_played = identity, {}, False
        elif self.sources.played and not self.nights.open:
            self.has_played |= history.undelivered or self.nights.current is not None
        if run := self.nights.open:
            log.info("night %s resumes at epoch %d", run.night.id, run.timing.closed)
        for index, source in enumerate(self.sources.pulled):
            if isinstance(source, Follow):
                source.read_s = state.played_s.get(index, 0.0)
            elif run is None:
                state.played_s.pop(index, None)
            elif run.timing.is_played:
                state.played_s[index] = run.timing.origin_s + run.timing.closed * EPOCH_S

    def time_at(self, now_s: float) -> float:
        """Convert monotonic time to the bed's clock, which never goes back."""
        time_s = now_s + self._offset_s
        if time_s > self.time_s:
            self.time_s = time_s
        return self.time_s

    def set_clock(self, now: Moment) -> None:
        self.now = now
        self.state.skew_s = now.wall_s - now.now_s - self._offset_s

    def add_block(self, header: BlockHeader, played: bool) -> None:
        self.figures.unstaged_bytes += header.size
        if played:
            self.timeline.play(header, self.state.played_s.get(0, 0.0))
        if (played or self.timeline.add(header)) and header.count and header.sensor.kind != OTHER:
            night, lag_s = self.state.timeline.open, 0.0
            if night and night.was_steady:
                lag_s = header.arrived_s - night.time_of(night.furthest_s)
            self.site.tell(
                self.site.ward.hear, self.name, header.sensor, header.length_s, header.wall_s, lag_s
            )

    def add_note(self, note: NoteRecord) -> None:
        state = self.state
        if note.ends_night:
            self.timeline.end_night("source", note.arrived_s)
            state.played_s.pop(note.source, None)
            self.has_played = note.played
        if note.until_s is not None:
            if note.played:
                from_s = state.played_s.get(note.source, 0.0)
                self.timeline.played(from_s, note.until_s, note.arrived_s, note.wall_s)
            state.played_s[note.source] = note.until_s
        if note.markers:
            state.markers = [*state.markers[-_MAX_EARLY_MARKERS:], *note.markers]
            self.nights.store_markers()

    def poll(self, now: Moment) -> None:
        """Let time pass. Call it only when all that has arrived for the bed has been ingested."""
        self.set_clock(now)
        time_s = self.time_at(now.now_s)
        was_waiting = self.state.timeline.is_waiting
        self.timeline.poll(time_s)
        if was_waiting:
            self.listeners.hear(now.wall_s)
        self.listeners.finish_jobs()
        if now.now_s >= self._tick_s:
            self.status.check_troubles(self.nights.current, self.timeline, now)
            self.listeners.tick(now.wall_s)
            self.nights.expire(time_s, self._forget)
            if now.now_s > self._saved_s + SAVE_EVERY_S and self.name in self.site.unsaved_from:
                self.site.to_save.add(self.name)
            self._report()
            is_steady = self.status.is_steady and not self.listeners.need_ticks
            self._tick_s = now.now_s + (STEADY_TICK_S if is_steady else 1)
        elif self.timeline.is_silent(time_s):
            self._report()

    def follow_up(self) -> NightRun | None:
        """Do what is due after records, a poll or results. Returns the night to stage, if any."""
        nights, state, to_stage, is_dirty = self.nights, self.state, None, False
        for run in nights.runs.values():
            run.take_late_signal(self.time_s)
            is_dirty |= run.timing.dirty_from is not None
            if not run.waiting:
                run.closed_s = None
            elif run.progress.is_announced:
                run.closed_s = run.closed_s or self.now.wall_s
                to_stage = to_stage or run
        current = nights.open
        if state.timeline.ended or (current and not current.progress.is_announced):
            nights.settle()
            current = nights.current
            if to_stage is None and current and current.waiting:
                return self.follow_up()
        status = self.status.status
        if self.name in self.site.to_save or (status and status.state == "silent"):
            nights.store_markers()
            self._report()
            if state.replies and not (current and current.timing.ending):
                self._send_replies()
        due_s = self.timeline.nothing_due_until_s() - self._offset_s
        self.poll_s = -math.inf if is_dirty or self.listeners.is_busy else min(due_s, self._tick_s)
        return to_stage

    def note_wait(self, waited_s: float) -> None:
        """Record how long the bed's oldest message or closed epoch has been waiting."""
        text = "its signal comes faster than it is staged" if waited_s > SLOW_S else None
        self.status.trouble("overload", text)

    def limit_age(self, longest_s: float) -> None:
        """End a live night that has been open for this long, with the epoch that is under way."""
        run = self.nights.open
        if run and not run.timing.is_played and self.now.wall_s - run.progress.opened_s > longest_s:
            end_s = (max(run.timing.furthest_s // EPOCH_S, run.timing.closed) + 1) * EPOCH_S
            run.timing.limit_s = min(run.timing.limit_s, end_s)

    def forget_night(self, night_id: str) -> None:
        """The night has been deleted."""
        for serial, run in self.nights.runs.items():
            if run.night.id == night_id:
                self._forget(serial)
        if self.nights.last and self.nights.last.id == night_id:
            self.nights.last = None

    def leave(self) -> None:
        """The bed has been removed. What it has acknowledged is still staged."""
        self.is_leaving = True
        self.timeline.end_night("removed", self.time_s)
        self.site.to_save.add(self.name)

    @property
    def is_idle(self) -> bool:
        """Whether all that can be staged has been, and nothing else is under way."""
        runs = self.nights.runs.values()
        return not self.listeners.is_busy and all(run.is_settled for run in runs)

    def stop(self) -> None:
        """Stop the bed. Unless it is leaving, the next start resumes its open night."""
        for serial, run in self.nights.runs.items():
            if self.is_leaving:
                self._forget(serial)
            else:
                keep_snapshot(run)
        if self.is_leaving:
            self.site.put(self.site.discovery(self.name, withdraw=True))
        self.status.sign_off(self.now)

    def save(self, facts: bytes) -> tuple[int, bytes]:
        """The last address that the state accounts for, and the state."""
        state = self.state
        waiting = (header.address for header in state.timeline.waiting())
        self.oldest_address = min(self.nights.flush(self.time_s), *waiting, math.inf)
        state.address, state.time_s, state.facts = self.log.last, self.time_s, facts
        self._saved_s = self.now.now_s
        return state.address, pack(state)

    def erase(self) -> None:
        """Overwrite the records that the state, which has just been stored, does not need."""
        self.log.log.erase(self.log.bed_hash, self.log.last, needed_addresses(self.state, self.log))
        self.state.must_erase = False

    def read_last(self, name: str, seconds: float) -> Block | None:
        """A sensor's newest samples in the open night."""
        run = self.nights.open
        sensor = run.timing.sensors.get(name) if run else None
        return (
            run.samples.read(name, sensor.end_s - seconds, sensor.end_s) if run and sensor else None
        )

    def _forget(self, serial: int) -> None:
        self.timeline.forget(serial)
        self.nights.forget(serial)

    def _report(self) -> None:
        is_over = self.has_played or self.state.went_silent
        run, skew_s = self.nights.current, self.state.skew_s
        self.status.report(run, self.timeline, self.time_s, self.now, skew_s, is_over=is_over)

    def _send_replies(self) -> None:
        for payload in self.state.replies:
            message = Outgoing(self.site.topics.reply(self.name), payload, "event")
            reply = NightReply.model_validate_json(payload)
            self.site.put(Change(self.name, [message], published=[reply]))
        self.state.replies = []

    def _show_history(self, history: History, fault: str | None) -> None:
        site, ward, nights = self.site, self.site.ward, self.nights
        self._report()
        assert self.status.status
        site.tell(ward.add, self.status.status, self.state.facts, self.read_last)
        if night := nights.current.night if nights.current else nights.last:
            site.tell(ward.night, self.name, night)
        for message in (*history.recent, *history.events):
            site.tell(ward.show, message)
        self.status.trouble("stopped", fault, STOPPED_REMEDY)
        self.status.name_wrong_clocks()
