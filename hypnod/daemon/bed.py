"""One bed: turns its signals and commands into steps for staging. Time is an argument."""

import logging
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Final

import msgspec

from hypnod.daemon import now as provisional
from hypnod.daemon import outlets, pauses, totals
from hypnod.daemon.clock import Moment
from hypnod.daemon.inbox import Entry, Inbox, command_of, delivery_of
from hypnod.daemon.listeners import BedHandle
from hypnod.daemon.metrics import BedFigures
from hypnod.daemon.nights import Nights
from hypnod.daemon.plans import CheckedBed
from hypnod.daemon.saved import SavedBed
from hypnod.daemon.shared import Shared
from hypnod.daemon.status import StatusReporter
from hypnod.daemon.web.glance import HISTORY_S
from hypnod.daemon.work import NightRun, NightWork
from hypnod.errors import HypnodError
from hypnod.messages import NightCommand, NightReply
from hypnod.sensors.intake import (
    Delivery,
    LiveIntake,
    NightEnded,
    NightRedated,
    NightStarted,
    Step,
)
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.packing import pack
from hypnod.sensors.signals import OTHER, Block, Epoch
from hypnod.sensors.windowing import Windower
from hypnod.sources.payloads import Refused
from hypnod.store.changes import Change, Outgoing, Progress
from hypnod.store.history import History
from hypnod.store.journal import NO_EPOCH

LISTENERS: Final = (provisional.listen, pauses.listen, outlets.listen, totals.listen)
"""Each returns a bed's listener, or None if its settings turn the feature off."""
LATE_QUIET_S: Final = 0.5
LATE_LONGEST_S: Final = 5.0
"""Late samples are staged when none has come for `LATE_QUIET_S`, or after this long at most."""
STEADY_TICK_S: Final = 5.0
SAVE_EVERY_S: Final = 60.0
SAVE_EVERY_BYTES: Final = 8 * 2**20
"""If no epoch closes, the bed's state is still saved and its journal cut at this time or size."""
_MAX_DEFERRED_BLOCKS: Final = 20_000
_MAX_EARLY_MARKERS: Final = 100

log = logging.getLogger(__name__)


class Bed:
    def __init__(
        self,
        checked: CheckedBed,
        history: History,
        inbox: Inbox,
        figures: BedFigures,
        shared: Shared,
        now: Moment,
    ) -> None:
        self.plan, self.sources, self.name = checked.plan, checked.sources, checked.plan.name
        self.inbox, self.figures, self.shared, self.now = inbox, figures, shared, now
        self.failed = checked.fault is not None
        self.has_stopped = False
        self.has_played = False
        """Whether playback of its files is over, or is not to begin."""
        self.state = SavedBed.load(history.state)
        self.nights = Nights(checked, history, figures, shared)
        self.intake = self.sources.intake(self.plan.grace_s, self.plan.idle_end_s)
        self.intake.counts = figures.samples
        self.live = self.intake if isinstance(self.intake, LiveIntake) else None
        self.status = StatusReporter(self)
        self.handle = BedHandle(self, LISTENERS, {event.id for event in history.events})
        self.intake.keeps_s = dict.fromkeys(KINDS, HISTORY_S)
        self._identity = checked.identity
        self._with_signals = {night.id for night in history.nights[:2]}
        self.poll_s = -math.inf
        """Before this time a poll would do nothing."""
        self._tick_s = self._ticked_s = -math.inf
        self._time_s = -math.inf
        """When the entry being handled arrived. It lags the clock while the inbox has a backlog."""
        self._saved_s, self._unsaved_bytes = now.now_s, 0
        self._late_blocks, self._late_first_s, self._late_last_s = 0, 0.0, 0.0
        self._resume(history)
        self.status.begin(history, checked.cause)
        self.nights.put(shared.discovery(self.name))

    def accept(self, entry: Entry, now: Moment) -> None:
        """Handle the inbox's next entry. An invalid one raises `Refused`."""
        self.now, self._time_s = now, max(self._time_s, entry.now_s)
        self._unsaved_bytes += len(entry.payload)
        if self._unsaved_bytes > SAVE_EVERY_BYTES:
            self.shared.waiting.put(self.name)
        if entry.kind == "command":
            self._run_command(entry)
        elif entry.kind == "delivery":
            self._add(delivery_of(entry), entry.wall_s)
        elif self.sources.mqtt is None:
            raise Refused("unknown_bed", "the bed has no source of type mqtt")
        elif delivery := self.sources.mqtt.receive(entry.sensor, entry.payload, entry.now_s):
            self._add(delivery, entry.wall_s, entry.redelivered)

    def play(self, delivery: Delivery | None, now: Moment) -> None:
        """Take what a file delivers, which needs no journal. None is a played bed's end."""
        self.now, self._time_s = now, now.now_s
        if delivery:
            self.state.played_s = max(self.state.played_s, delivery.until_s)
            self._add(delivery, now.wall_s)
        else:
            self.has_played = True
            self._apply(self.intake.end_night())

    def poll(self, now: Moment) -> None:
        """Let time pass: close epochs that nothing will complete, and end an idle night."""
        if self.has_stopped:
            return
        self.now = now
        if self.inbox.is_empty:
            self._time_s = now.now_s
            if self.live and (steps := self.live.poll(now.now_s)):
                self._apply(steps)
                self.handle.hear()
        blocks = self.live.late_blocks if self.live else 0
        if blocks > self._late_blocks:
            self._late_first_s = self._late_first_s if self._late_blocks else now.now_s
            self._late_blocks, self._late_last_s = blocks, now.now_s
        if blocks and self._is_late_due(now.now_s):
            self.shared.waiting.put(self.name, 2)
        elif self._unsaved_bytes and now.now_s > self._saved_s + SAVE_EVERY_S:
            self.shared.waiting.put(self.name)
        if now.now_s >= self._ticked_s + 1:
            self.status.update(self._time_s)
            self.handle.tick()
            is_steady = self.status.is_steady and not self.handle.ticking
            self._ticked_s = now.now_s
            self._tick_s = now.now_s + (STEADY_TICK_S if is_steady else 1)
        self._plan_poll()

    def take_steps(self, now: Moment, *, revise: bool) -> list[Change | NightWork]:
        """All that waits to be staged and stored, and last the state that this leaves."""
        if revise or self._late_blocks > _MAX_DEFERRED_BLOCKS:
            self._take_late()
        self._saved_s, self._unsaved_bytes, self._late_blocks = now.now_s, 0, 0
        self.now, state = now, self.state
        self._update_zero()
        needed = {run.night.id: w.number - w.revisable for w, run in self._windowers()}
        revisable_from = dict.fromkeys(self._with_signals, NO_EPOCH) | needed
        self._with_signals = set(needed)
        state.handled, state.sources = self.inbox.handled, self._identity
        state.night, state.followed_s = self.nights.open_id, self.sources.followed_s
        intake = self.live.save(now.skew_s) if self.live else None
        state.facts = self.shared.ward.save(self.name)
        saved = pack(msgspec.structs.replace(state, intake=intake))
        progress = Progress(state.handled, saved, revisable_from)
        return [*self.nights.take(), Change(self.name, progress=progress)]

    def stop(self, now: Moment, *, for_good: bool) -> None:
        """`for_good` ends the open night. Otherwise the next start resumes it."""
        self.now, self.has_stopped = now, True
        if for_good:
            self._apply(self.intake.end_night(), "removed")
            self.nights.put(self.shared.discovery(self.name, withdraw=True))
        self.status.sign_off()

    def read_last(self, sensor: str, seconds: float) -> Block | None:
        end_s = self.handle.reach_s().get(sensor)
        blocks = self.handle.recent(seconds, end_s) if end_s else []
        return next((block for block in blocks if block.sensor.name == sensor), None)

    def _add(self, delivery: Delivery, wall_s: float, redelivered: bool = False) -> None:
        for block in delivery.blocks:
            self.state.heard_s = wall_s
            if block.sensor.kind != OTHER:
                rate_hz, samples = block.sensor.rate_hz, block.samples
                length_s = len(samples) / rate_hz if rate_hz else float(samples.max(initial=0))
                self.shared.ward.hear(self.name, block.sensor, length_s, wall_s)
        if steps := self.intake.add(delivery, self._time_s, wall_s, redelivered):
            self._apply(steps)
        if delivery.markers:
            self.state.markers = [*self.state.markers[-_MAX_EARLY_MARKERS:], *delivery.markers]
            self._store_markers()
        self.handle.hear()
        self._plan_poll()

    def _plan_poll(self) -> None:
        live = self.live
        due_s = live.nothing_due_until_s() if live and not live.late_blocks else -math.inf
        self.poll_s = min(due_s, self._tick_s)

    def _apply(self, steps: Iterable[Step], cause: str = "source") -> None:
        nights, state = self.nights, self.state
        for step in steps:
            match step:
                case Epoch():
                    nights.close(step, self.now.wall_s)
                case NightStarted():
                    self._begin(step)
                case NightRedated():
                    nights.redate(step.by_s)
                case NightEnded():
                    assert nights.open
                    nights.add_late(nights.open, step.late)
                    nights.end("idle" if step.idle else cause)
                    state.went_silent = step.idle
                    self.status.report(self._time_s)
        self._update_zero()

    def _begin(self, started: NightStarted) -> None:
        state, wall_s = self.state, self._time_s + self.now.skew_s
        if self.sources.followed and not self.failed:
            # The file may have appeared, or become the next sleeper's, since the bed started.
            self._identity = self.sources.identity()
        is_dark = wall_s - (state.lights_off_s or -math.inf) < self.plan.idle_end_s
        state.lights_off_s, state.went_silent = None, False
        self._with_signals.add(self.nights.begin(started, self._identity, is_dark).night.id)
        self._store_markers()
        self.status.report(self._time_s)

    def _update_zero(self) -> None:
        """Follow a step of the system clock, or the drift of the sensors' clocks."""
        if self.live and self.live.night and (run := self.nights.open):
            zero_s, start_s = self.live.time_of(0) + self.now.skew_s, run.night.start.timestamp()
            run.zero_s = start_s if abs(zero_s - start_s) < 0.1 else zero_s

    def _store_markers(self) -> None:
        if self.state.markers and (run := self.nights.open):
            zero_s = run.zero_s or run.night.start.timestamp()
            markers = [replace(m, time_s=m.time_s - zero_s) for m in self.state.markers]
            markers, self.state.markers = [m for m in markers if m.time_s >= 0], []
            self.nights.put(Change(self.name, night=run.night, markers=markers))

    def _windowers(self) -> list[tuple[Windower, NightRun]]:
        """The windower and the run of each night that late samples can change."""
        live, nights, found = self.live, self.nights, []
        if live and live.ended and live.ended.has_gaps and nights.last:
            found.append((live.ended.windower, nights.last))
        if live and live.windower and nights.open:
            found.append((live.windower, nights.open))
        return found

    def _is_late_due(self, now_s: float) -> bool:
        due_s = min(self._late_last_s + LATE_QUIET_S, self._late_first_s + LATE_LONGEST_S)
        return now_s >= due_s and self.name not in self.shared.waiting.beds

    def _take_late(self) -> None:
        for windower, run in self._windowers():
            self.nights.add_late(run, windower.take_late())

    def _run_command(self, entry: Entry) -> None:
        state, command = self.state, command_of(entry)
        key = (entry.packet_id, entry.payload)
        if entry.redelivered and key in state.commands:
            return
        state.commands = [*state.commands[-9:], key]
        night, done = None, True
        if command.action in ("new", "end"):
            night, detail = self._end_by_command(command)
            self.shared.ward.commanded(self.name, command.action, entry.wall_s)
        elif command.action == "lights-off" and not (self.nights.open or command.at):
            state.lights_off_s = entry.wall_s
            until_s = entry.wall_s + self.plan.idle_end_s
            self.shared.ward.await_lights_off(self.name, entry.wall_s, until_s)
            detail = "no night is open yet; the next one starts with the lights off"
        else:
            try:
                night, detail = self.nights.mark(command, self.intake.position_s(self._time_s))
            except HypnodError as error:
                done, detail = False, str(error)
        reply = NightReply(
            bed=self.name,
            action=command.action,
            request=command.request,
            done=done,
            night=night,
            detail=detail,
        )
        message = Outgoing(self.shared.topics.reply(self.name), reply.model_dump_json(), "event")
        self.nights.put(Change(self.name, [message], published=[reply]))

    def _end_by_command(self, command: NightCommand) -> tuple[str | None, str]:
        self._take_late()
        before = self.nights.last
        self._apply(self.intake.end_night(self._time_s), command.action)
        self.state.lights_off_s, self.state.went_silent, self.state.markers = None, False, []
        self.has_played |= self.sources.played and command.action == "end"
        night = self.nights.last.night.id if self.nights.last not in (None, before) else None
        detail = f"ended {night}" if night else "no night was open"
        return night, detail + ("" if self.has_played else "; the next sample starts a new night")

    def _resume(self, history: History) -> None:
        state, run, checkpoint, now = self.state, self.nights.open, history.checkpoint, self.now
        if run and run.checkpoint.sources != self._identity:
            self.nights.end("source")
            run = None
        is_saved = state.sources == self._identity and state.night == self.nights.open_id
        from_s = followed_s = 0.0
        if run:
            log.info("night %s resumes at epoch %d", run.night.id, run.next_epoch)
            started = NightStarted(run.night.start.timestamp(), run.checkpoint.origin_s)
            from_s = self.intake.resume(started, run.next_epoch, *now)
            # Epochs closed during a silence may lie beyond the file's end.
            followed_s = min(from_s, run.checkpoint.followed_s)
        elif checkpoint and checkpoint.sources == self._identity:
            followed_s = checkpoint.followed_s
            self.has_played = self.sources.played and history.undelivered
        if self.live and is_saved and state.intake:
            from_s, followed_s = state.played_s if run else 0.0, state.followed_s
            self._apply(self.live.restore(state.intake, now.now_s, now.skew_s))
        state.played_s, state.intake = from_s, None
        self.sources.skip_followed(followed_s)
        if self.intake.windower:
            self.intake.windower.added.clear()
