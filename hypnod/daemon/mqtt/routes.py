"""Which topics the daemon listens to, and which bed each message is for.

The rest of the daemon sees only its own topics: `<prefix>/<bed>/signal/<sensor>`, `.../night`, and
`.../device/<n>` for a message on the topic of the bed's n-th device, counted from 0.
"""

import functools
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Final, Generic, TypeVar

from paho.mqtt.matcher import MQTTMatcher

from hypnod.daemon.logs import warn_rarely
from hypnod.messages import Topics

_REMEMBERED_TOPICS: Final = 2**16
_REMEMBERED_CHARACTERS: Final = 300

Value = TypeVar("Value")
log = logging.getLogger(__name__)


class _Filters(Generic[Value]):
    """Values by topic filter."""

    def __init__(self, values: Mapping[str, Value]) -> None:
        self._matcher = MQTTMatcher()  # type: ignore[no-untyped-call]
        for topic_filter, value in values.items():
            self._matcher[topic_filter] = value

    def matching(self, topic: str) -> Iterator[Value]:
        yield from self._matcher.iter_match(topic)  # type: ignore[no-untyped-call]


class Routes:
    def __init__(
        self, topics: Topics, beds: Mapping[str, Sequence[str]], *, to_any_bed: bool
    ) -> None:
        """`beds` has the topics of each bed's devices.

        With `to_any_bed`, one wildcard stands for all beds, so that a misspelt one is noticed.
        """
        own = [
            topic
            for bed in (["+"] if to_any_bed else beds)
            for topic in (topics.signal(bed, "#"), topics.night(bed))
        ]
        devices = defaultdict[str, list[str]](list)
        for bed, device_topics in beds.items():
            for number, topic in enumerate(device_topics):
                for spelling in {topic, _with_slashes(topic)}:
                    devices[spelling].append(f"{topics.prefix}/{bed}/device/{number}")
        dotted = {
            _with_slashes(topic): topic
            for bed in beds
            for topic in (topics.signal(bed, "#"), topics.night(bed))
            if "." in topic
        }
        # A wildcard does not match a bed whose name the broker has split into levels.
        split = list(dotted) if to_any_bed else []
        of_devices = [topic for device_topics in beds.values() for topic in device_topics]
        # A broker that limits the number of subscriptions refuses the last ones.
        self.filters = _without_covered([*own, *of_devices, *split])
        self._own = _Filters(dict.fromkeys(own, True))
        self._devices, self._dotted = _Filters(devices), _Filters(dotted)
        self.renames = bool(devices or dotted)
        """Whether any message goes under another topic than the one that it came on."""
        self._remembered = functools.lru_cache(_REMEMBERED_TOPICS)(self._find_names)

    def names_of(self, topic: str) -> tuple[str, ...]:
        """The daemon's own topics for a message that came on this one."""
        is_short = len(topic) <= _REMEMBERED_CHARACTERS
        return self._remembered(topic) if is_short else self._find_names(topic)

    def _find_names(self, topic: str) -> tuple[str, ...]:
        if devices := {name for names in self._devices.matching(topic) for name in names}:
            return tuple(sorted(devices))
        if any(self._own.matching(topic)):
            return (topic,)
        for own in self._dotted.matching(topic):
            own = own.removesuffix("#")
            text = (
                "the broker turns the dots in %s into slashes. Signals arrive, but subscribers get "
                "results under those other topics too, or not at all: use names without a dot"
            )
            warn_rarely(log, "dots", text, own)
            return (own + topic[len(own) :],)
        return ()


def _with_slashes(topic: str) -> str:
    """The topic as RabbitMQ delivers it, with each dot turned into a slash."""
    return topic.replace(".", "/")


def _without_covered(filters: Iterable[str]) -> list[str]:
    """Drop filters that others cover, since a broker may send a copy for each match."""
    unique = {topic_filter: topic_filter for topic_filter in filters}
    matcher = _Filters(unique)

    def is_covered(narrow: str) -> bool:
        # The matcher takes `#` for a plain level, which `+` would match.
        wider = (wide for wide in matcher.matching(narrow) if wide != narrow)
        return any(wide.endswith("#") or not narrow.endswith("#") for wide in wider)

    return [topic_filter for topic_filter in unique if not is_covered(topic_filter)]
