"""A bed's state, stored with every batch."""

import msgspec

from hypnod.sensors.intake import Marker
from hypnod.sensors.packing import unpack
from hypnod.sensors.timing.saved import SavedIntake


class SavedBed(msgspec.Struct):
    """With the journal's entries after number `handled`, all that a restart needs."""

    handled: int = 0
    sources: str = ""
    night: str | None = None
    intake: SavedIntake | None = None
    played_s: float = 0.0
    followed_s: float = 0.0
    heard_s: float | None = None
    facts: bytes = b""
    """The ward's."""
    went_silent: bool = False
    """Whether the last night ended for want of signal, and nobody has ended it since."""
    lights_off_s: float | None = None
    markers: list[Marker] = []
    """Like `lights_off_s`, they wait for a night to open."""
    commands: list[tuple[int, bytes]] = []
    """The last few with their packet ids, to recognise a redelivery."""

    @classmethod
    def load(cls, saved: bytes | None) -> "SavedBed":
        try:
            return unpack(saved, cls) if saved else cls()
        except msgspec.DecodeError:
            return cls()
