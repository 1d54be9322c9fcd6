"""What the timeline is given: a header for each block, its settings, and the bed it works for."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Final, Literal, Protocol

from msgspec import Struct, structs

from hypnod.sensors.signals import Sensor

JITTER_S: Final = 0.5
"""The most that a stamp may miss by and still continue the block before it."""
JUMP_S: Final = 5.0
"""A stamp that misses by more may come from a clock that has jumped."""
OVERTAKING_S: Final = 60.0
"""The furthest that a block is taken to be out of order."""
LASTING_S: Final = 120.0
"""A timing error that lasts this long is treated as permanent."""
FAR_S: Final = 900.0
"""The longest skip ahead that is believed without further evidence."""
FOREIGN_S: Final = 86400.0
"""A stamp this far from the rest of its bed is on another clock."""
BEAT_TICK_S: Final = 1e-3
"""For a sensor of beats, the step that takes the place of one sample."""

EndCause = Literal["end", "new", "idle", "source", "removed", "length"]


class BlockHeader(Struct, array_like=True, gc=False):
    """A block without its samples, which stay in the signal log."""

    sensor: Sensor
    stamp_s: float
    """NaN for a block that came without a stamp."""
    length_s: float
    count: int
    arrived_s: float
    wall_s: float
    address: int = 0
    """Where its record is in the log."""
    size: int = 0
    """The length of that record, in bytes."""
    fingerprint: int = 0
    """A checksum of the stamp and the samples, by which a repeat is recognised."""
    in_order: bool = False
    """Whether its source can neither repeat nor reorder samples."""
    redelivered: bool = False
    """Whether the sender has marked it as a possible repeat."""
    age_s: float = 0.0
    """How long before its arrival it ended, from a source that knows this and has no dates."""
    after_silence: bool = False
    """Whether its stamp was made by counting, across a silence in which blocks may be lost."""
    following: int = 0
    """How many samples follow it in its record, if it is the head of a block that was split."""
    is_live: bool = False
    """Whether it is known to have been sampled just before it came, whatever its stamp says."""

    def split(self, head_s: float) -> tuple["BlockHeader", "BlockHeader"]:
        """A waveform's first seconds, and the rest."""
        count = round(self.count * head_s / self.length_s)
        head_s = self.length_s * count / self.count
        following = self.following + self.count - count
        head = structs.replace(self, length_s=head_s, count=count, following=following)
        tail = structs.replace(
            self,
            stamp_s=self.stamp_s + head_s,
            length_s=self.length_s - head_s,
            count=self.count - count,
        )
        return head, tail


@dataclass
class DroppedSamples:
    """Running totals of the samples that reached no epoch, by reason."""

    late: int = 0
    """Their epoch could no longer be changed."""
    duplicate: int = 0
    """Their place was taken."""
    limit: int = 0
    """They were over a limit, had a wild stamp, or were at the rate that their sensor gave up."""
    unfinished: int = 0
    """The night ended before their epoch did."""
    conflict: int = 0
    """They came from a second sender."""


class PlacedSamples(Protocol):
    """One night's samples, as far as the timeline needs them."""

    def place(
        self, header: BlockHeader, start_s: float, slip: int = 0, joined: bool = False
    ) -> None:
        """Note where a block lies.

        `slip` is the number of samples to repeat, or to leave out if it is negative. A `joined`
        block of beats opens with the beat that closed the block before it.
        """

    def has(self, header: BlockHeader, start_s: float) -> bool:
        """Whether this very block has been placed near that position."""

    def differs(self, header: BlockHeader, start_s: float) -> bool | None:
        """Whether other samples lie there. None if there are none to compare with."""

    def withdraw(self, sensor: str, from_s: float, addresses: Collection[int] = ()) -> int:
        """Take back a sensor's blocks from a position on, or only those at the addresses.

        Returns the number of their samples.
        """


class NightOwner(Protocol):
    """The bed that the timeline works for. Its nights are known by their serial numbers."""

    def begin(self, serial: int, start_s: float) -> float:
        """A night begins at this Unix time. Returns the position at which it is to end."""

    def samples(self, serial: int) -> PlacedSamples: ...

    def redate(self, serial: int, by_s: float) -> None:
        """The clocks by which the night was dated have proved wrong."""

    def end(self, serial: int, cause: EndCause) -> None: ...


@dataclass(frozen=True, slots=True)
class Context:
    nights: NightOwner
    dropped: DroppedSamples
    grace_s: float
    idle_s: float
    max_sensors: int
    pause_s: float = 0.0
    """How long all sensors may pause, beyond the grace, before epochs close without them."""
