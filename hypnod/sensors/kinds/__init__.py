"""The kinds of sensor and the views that they feed. A new kind is one file in this folder."""

import importlib
import pkgutil
from collections.abc import Collection
from typing import Final

from hypnod.sensors.kind import Features, Kind
from hypnod.terms import View

_FOUND = [
    importlib.import_module(m.name).KIND for m in pkgutil.iter_modules(__path__, f"{__name__}.")
]

KINDS: Final[dict[str, Kind]] = {k.name: k for k in sorted(_FOUND, key=lambda k: k.order)}
FEATURES: Final[dict[View, Features]] = {k.name: k.features for k in KINDS.values() if k.features}
VIEWS: Final[tuple[View, ...]] = tuple(FEATURES)
DIRECT_VIEWS: Final = frozenset(view for view in VIEWS if KINDS[view].shows_stages)
"""Those that tell the stages of sleep apart, as an EEG does."""
BEAT_KIND: Final = next(kind.name for kind in KINDS.values() if kind.check_beats)
"""The kind of a sensor that delivers beat times."""


def kinds_named(names: Collection[str]) -> tuple[str, ...]:
    """The kinds that have one of these names, or feed a view that has."""
    return tuple(kind.name for kind in KINDS.values() if kind.name in names or kind.view in names)
