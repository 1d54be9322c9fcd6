"""What a source hands to its bed."""

from dataclasses import dataclass
from typing import Final

from hypnod.sensors.signals import Block

BURST_S: Final = 1.0
"""How far stamps that are made on arrival, in bursts, may run ahead without meaning a gap."""


@dataclass(frozen=True, slots=True)
class Marker:
    """What an experiment noted. From a source, its time is in Unix seconds."""

    time_s: float
    text: str
    source: str = ""


@dataclass(slots=True)
class Delivery:
    """What a source hands over at one time.

    An empty block only announces its sensor. A block without a stamp has NaN as its `start_s`.
    """

    blocks: tuple[Block, ...]
    in_order: bool = False
    """Whether the source can neither repeat nor reorder samples."""
    until_s: float = 0.0
    """From a file or simulation: every sample before this time has now been delivered."""
    ends_night: bool = False
    """The source knows that what follows is another sleeper's."""
    markers: tuple[Marker, ...] = ()
    age_s: float = 0.0
    """How long ago its blocks ended, from a source that knows this and has no dates."""
