"""The kinds of sensor and the views that they feed. A new kind is one file in this folder."""

import importlib
import pkgutil
from collections.abc import Collection
from typing import Final

from hypnod.errors import HypnodError, option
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
USUAL_VIEWS: Final = tuple(view for view in VIEWS if not KINDS[view].optional)
"""The views that every result names, whether or not the bed has such a sensor."""
BEAT_KIND: Final = next(kind.name for kind in KINDS.values() if kind.check_beats)
"""The kind of a sensor that delivers beat times."""


def kinds_named(names: Collection[str]) -> tuple[str, ...]:
    """The kinds that have one of these names, or feed a view that has."""
    return tuple(kind.name for kind in KINDS.values() if kind.name in names or kind.view in names)


def kinds_to_use(use: str | Collection[str] | None) -> tuple[str, ...]:
    """The kinds that a user names, in a list or in a text with commas. None stands for all."""
    if use is None:
        return tuple(KINDS)
    given = use.replace(",", " ").split() if isinstance(use, str) else use
    names = {name.lower() for name in given}
    if not names or not names <= set(KINDS):
        raise HypnodError(f"{option('use')} {use!r}: name one or more of {', '.join(KINDS)}")
    return kinds_named(names)
