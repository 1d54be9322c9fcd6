"""Migrates a bed's open night and journal from an earlier release to store format 3."""

from collections.abc import Iterator

from hypnod.daemon.clock import Moment
from hypnod.daemon.inbox import Incoming
from hypnod.daemon.ingest import header_of, record_of
from hypnod.sensors.intake import Delivery
from hypnod.sensors.signals import Block
from hypnod.sources import Sources
from hypnod.store.beds import BedState, NightProgress
from hypnod.store.format2 import Checkpoint, Format2Bed, SavedNight
from hypnod.store.history import History
from hypnod.store.nights import StoredNight
from hypnod.store.records import BedLog, RecordKind, pack
from hypnod.store.samples import NightSamples
from hypnod.terms import EPOCH_S
from hypnod.timeline.night import NightTiming
from hypnod.timeline.opening import NO_UNIX_TIME_S
from hypnod.timeline.senders import Senders
from hypnod.timeline.sensor import Pace, SensorTiming


def first_state(history: History, sources: Sources, identity: str, log: BedLog) -> BedState:
    """The state of a bed that has none in this format. Its steady clock is Unix time."""
    old = history.earlier_format or Format2Bed(None)
    saved, checkpoint = old.saved, old.checkpoint
    state = BedState(
        sources=checkpoint.sources if checkpoint else identity,
        went_silent=saved.went_silent,
        lights_off_s=saved.lights_off_s,
        markers=saved.markers,
        commands=saved.commands,
    )
    followed_s = checkpoint.followed_s if checkpoint else 0.0
    played_s = 0.0
    if history.nights and not (night := history.nights[0]).end:
        if checkpoint is None or checkpoint.night != night.id:
            # Nothing says which sources it had, so it will only be ended.
            checkpoint, state.sources = Checkpoint(night.id, "", night.epochs, 0, b"", 0), ""
        _resume(state, night, checkpoint, old, log, played=sources.played)
        played_s = checkpoint.next_epoch * EPOCH_S
        followed_s = min(followed_s, played_s)
        played_s += checkpoint.origin_s if checkpoint.origin_s < NO_UNIX_TIME_S else 0
    if saved.intake and saved.sources == identity:
        played_s, followed_s = saved.played_s, saved.followed_s
    for index, source in enumerate(sources.pulled):
        state.played_s[index] = followed_s if source in sources.followed else played_s
    state.address = log.last
    return state


def waiting_messages(old: Format2Bed, now: Moment) -> Iterator[Incoming]:
    """What the earlier release had acknowledged, and had not yet put into an epoch."""

    def times(wall_s: float) -> tuple[float, float]:
        return min(wall_s - now.skew_s, now.now_s - 1e-3), wall_s

    for arrival in old.saved.intake.unplaced if old.saved.intake else ():
        delivery = Delivery((arrival.block.block(),), arrival.in_order)
        yield Incoming("source", "-1", delivery, *times(arrival.wall_s))
    for entry in old.journal:
        details = *times(entry.wall_s), 0, entry.redelivered, entry.packet_id
        if entry.kind == "delivery":
            yield Incoming("source", "-1", entry.delivery(), *details)
        elif entry.kind == "command":
            yield Incoming("night", "MQTT", entry.payload, *details)
        else:
            yield Incoming("signal", entry.sensor, entry.payload, *details)


def _resume(
    state: BedState,
    night: StoredNight,
    checkpoint: Checkpoint,
    old: Format2Bed,
    log: BedLog,
    *,
    played: bool,
) -> None:
    closed, start_s = checkpoint.next_epoch, night.start.timestamp()
    furthest_s = float(closed * EPOCH_S)
    timing = NightTiming(1, start_s, checkpoint.origin_s, start_s + furthest_s, is_played=played)
    timing.closed, timing.furthest_s = closed, furthest_s
    progress = NightProgress(night, timing.heard_s, staged=closed, is_announced=True)
    state.timeline.open, state.timeline.serial, state.nights = timing, 1, {1: progress}
    samples = NightSamples(progress.samples, timing, log)

    snapshots = {number: context for number, context, _ in old.epochs if context is not None}
    timing.revisable_from = min(snapshots, default=closed)
    for number, context in (snapshots | {closed: checkpoint.context}).items():
        samples.keep_snapshot(number, context)
    blocks = [packed.block(number * EPOCH_S) for number, _, kept in old.epochs for packed in kept]
    saved = old.saved.intake.night if old.saved.intake and old.saved.night == night.id else None
    if saved:
        blocks += [packed.block() for packed in saved.blocks]
        _restore_clocks(timing, saved, blocks)
    for block in blocks:
        record = record_of(block, Delivery(()), timing.heard_s, timing.heard_s, False, played)
        extent = log.append(RecordKind.IMPORTED, pack(record))
        samples.place(header_of(record, block.sensor, extent), block.start_s)
    samples.flush()


def _restore_clocks(timing: NightTiming, saved: SavedNight, blocks: list[Block]) -> None:
    timing.began_s, timing.drift_s, timing.verified = saved.began_s, saved.drift_s, saved.verified
    sensors = {block.sensor.name: block.sensor for block in blocks}
    for name, was in saved.members.items():
        if name in sensors:
            clock, pace = was.clock, Pace(was.heard_s, was.heard_s)
            timing.sensors[name] = SensorTiming(
                *(sensors[name], clock.origin_s, was.in_order, pace, Senders(), clock.reach_s),
                *(
                    clock.bias_s,
                    clock.block_s,
                    clock.blocks,
                    clock.gaps_s,
                    was.live,
                    was.was_on_time,
                ),
                jitters=clock.jitters,
            )
    if timing.sensors:
        timing.heard_s = max(sensor.pace.arrived_s for sensor in timing.sensors.values())
        timing.find_furthest(timing.heard_s)
