"""A bed's one state value. With the log's records after `address`, a restart needs no more."""

from collections.abc import Container

import msgspec
from msgspec import Struct, field

from hypnod.sensors.intake import Marker
from hypnod.store.night import StoredNight
from hypnod.store.records import BedLog, unpack
from hypnod.store.samples import NightSamples, SamplesState
from hypnod.timeline.ended import first_needed
from hypnod.timeline.timeline import TimelineState


class NightProgress(Struct, array_like=True):
    """How far a night's results have got. Its timing says how far its signal has."""

    night: StoredNight
    opened_s: float
    """When it began by the daemon's clock, however old its signal was."""
    samples: SamplesState = field(default_factory=SamplesState)
    staged: int = 0
    """The number of epochs that have been published."""
    revising_from: int | None = None
    """While published epochs are staged again: the next whose result may differ."""
    is_announced: bool = False
    """Whether it is in the store. A night waits for the results of the one before it."""
    is_finished: bool = False
    """Whether its end is in the store, which waits for its results."""


class BedState(Struct):
    address: int = 0
    """The address of the bed's last record that this state accounts for."""
    time_s: float = 0.0
    """The bed's steady clock when it was stored."""
    skew_s: float = 0.0
    """Unix time minus that clock."""
    sources: str = ""
    """The identity of the bed's sources. The open night resumes only if it is unchanged."""
    timeline: TimelineState = field(default_factory=TimelineState)
    nights: dict[int, NightProgress] = {}
    """The progress of each night of the timeline, by serial number."""
    played_s: dict[int, float] = {}
    """By source, how much of a file or simulation has been delivered."""
    must_erase: bool = False
    """Whether the log has samples of an ended night that are still to be overwritten."""
    went_silent: bool = False
    """Whether the last night ended for want of signal, and nobody has ended it since."""
    lights_off_s: float | None = None
    markers: list[Marker] = []
    """The markers that wait, like `lights_off_s`, for a night to open."""
    commands: list[tuple[int, bytes]] = []
    """The last few commands with their packet ids, to recognise a redelivery."""
    replies: list[str] = []
    """Answers to commands, which wait for the results of the night that has ended."""
    facts: bytes = b""
    """What the ward page knows of the bed."""

    @classmethod
    def load(cls, saved: bytes | None) -> "BedState | None":
        try:
            return unpack(saved, cls) if saved else None
        except msgspec.DecodeError:
            return None


def needed_addresses(state: BedState, log: BedLog, deleted: Container[str] = ()) -> set[int]:
    """The records that a stored state can still read, but for those of deleted nights."""
    timeline = state.timeline
    needed = {header.address for header in timeline.opening.headers}
    for timing in filter(None, (*timeline.ended, timeline.open)):
        progress = state.nights[timing.serial]
        if progress.night.id in deleted:
            continue
        is_settled = progress.is_finished and timing.dirty_from is None
        is_settled = is_settled and progress.revising_from is None
        is_complete = (
            is_settled and progress.staged >= timing.closed and first_needed(timing) is None
        )
        samples = NightSamples(progress.samples, timing, log)
        needed.update(samples.addresses(with_samples=not is_complete))
        needed.update(header.address for run in timing.held.values() for header in run.headers)
    return needed
