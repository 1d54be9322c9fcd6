"""What the daemon has learnt about the topics and sizes that its broker accepts.

Some brokers (RabbitMQ, NATS) refuse a message by closing the connection, which does not say which
message it was. So a topic whose message went unanswered on two connections is in doubt. Its next
message gets a trial: it is sent alone, on a connection of its own, whose loss harms nobody. A topic
that is refused is set aside, for a pause that doubles, and then gets another trial.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final

FIRST_PAUSE_S: Final = 5.0
LONGEST_PAUSE_S: Final = 300.0
"""This is shorter than the window of the alert on refusals, so that the alert keeps firing."""


@dataclass(slots=True)
class BackOff:
    pause_s: float = 0.0
    until_s: float = 0.0

    def fail(self, now_s: float) -> None:
        self.pause_s = min(2 * self.pause_s or FIRST_PAUSE_S, LONGEST_PAUSE_S)
        self.until_s = now_s + self.pause_s


class Refusals:
    def __init__(self) -> None:
        self._accepted: set[str] = set()
        self._largest_accepted = 0
        self._unanswered: set[str] = set()
        """The topics that were unanswered when a connection was lost, and not accepted since."""
        self._doubted: set[str] = set()
        """The topics that have gone unanswered on two connections."""
        self._refused: defaultdict[str, BackOff] = defaultdict(BackOff)
        self._is_wary = False
        """Whether the broker is known to refuse by disconnecting."""

    def is_set_aside(self, topic: str, now_s: float) -> bool:
        return topic in self._refused and now_s < self._refused[topic].until_s

    def was_refused(self, topic: str) -> bool:
        return topic in self._refused

    def needs_trial(self, topic: str, size: int) -> bool:
        if topic in self._refused or topic in self._doubted:
            return True
        # Where the broker may refuse by disconnecting, anything new to it gets a trial first.
        is_new = topic not in self._accepted or size > self._largest_accepted
        return is_new and (self._is_wary or bool(self._doubted))

    def is_too_large(self, topic: str, size: int) -> bool:
        """Whether only its size can be why the broker disconnected at this message."""
        return topic in self._accepted and size > self._largest_accepted

    def accept(self, topic: str, size: int) -> None:
        self._accepted.add(topic)
        self._largest_accepted = max(self._largest_accepted, size)
        self._clear(topic)

    def set_aside(self, topic: str, now_s: float) -> None:
        self._refused[topic].fail(now_s)

    def become_wary(self) -> None:
        self._is_wary = True

    def lose_connection(self, unanswered: Iterable[str]) -> None:
        for topic in unanswered:
            (self._doubted if topic in self._unanswered else self._unanswered).add(topic)
        # The broker may be restarting with other rules.
        for back_off in self._refused.values():
            back_off.until_s = 0.0

    def do_without_trial(self, topic: str) -> None:
        """The broker allows no second connection, so the topic takes its chance on the first."""
        self._is_wary = False
        self._doubted.clear()
        self._clear(topic)

    def _clear(self, topic: str) -> None:
        self._unanswered.discard(topic)
        self._doubted.discard(topic)
        self._refused.pop(topic, None)
