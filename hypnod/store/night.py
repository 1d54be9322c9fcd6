"""A night, as the store lists it."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class StoredNight:
    """All times are on the axis of the epochs' `start`."""

    id: str
    bed: str
    start: datetime
    simulated: bool = False
    end: datetime | None = None
    """None while the night is open."""
    lights_off: datetime | None = None
    lights_on: datetime | None = None
    epochs: int = 0
    """How many were stored when the night was read."""
    model: str | None = None
    """The id of the model that it began with."""
    ended_by: str | None = None
    """`end`, `new`, `idle`, `source` (its signals ended), `length` or `removed`, where known.

    A night that ended as `idle` becomes `end` or `new` if that command follows before any signal.
    """
