"""Publishes on the daemon's connection, so that a message which is refused holds up no other.

`refusals.py` decides which messages get a trial. The publisher outlives its connections. It
remembers the newest of each retained state, and sends it again to a broker that may lack it.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Final

from hypnod.daemon.logs import warn_rarely
from hypnod.daemon.mqtt.refusals import Refusals
from hypnod.daemon.mqtt.session import ONCE_S, TOO_LARGE, Answer, BrokerError, NoAnswer, Session

BATCH: Final = 200
RESTATE_S: Final = 10
RENEW_S: Final = 30
_AFTER_A_FAILED_TRIAL_S: Final = 0.05

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Message:
    topic: str
    payload: str
    retain: bool = False
    expiry_s: int | None = None
    """A state that expires is renewed for as long as the daemon is connected."""
    is_state: bool = False
    """Whether only the newest message on its topic matters."""
    can_wait: bool = False
    """Whether it is still worth sending after its topic was refused for a time."""

    @property
    def size(self) -> int:
        return len(self.topic) + len(self.payload)


class Outcome(Enum):
    DELIVERED = auto()
    GIVEN_UP = auto()
    DEFERRED = auto()
    """Offer it again later, before any newer message on its topic."""


class Publisher:
    def __init__(self, open_trial: Callable[[], Awaitable[Session]]) -> None:
        self.on_refusal: Callable[[], None] = lambda: None
        self.on_trial_end: Callable[[], None] = lambda: None
        self._open_trial = open_trial
        self._connection: Session | None = None
        self._refusals = Refusals()
        self._unanswered: Counter[str] = Counter()
        self._states: dict[str, Message] = {}
        self._owed: set[str] = set()
        """The topics of the states that the broker may lack."""
        self._trials: dict[str, Message] = {}
        self._settled: dict[str, tuple[Message, Outcome]] = {}
        """The outcome of each trial, kept until its message is offered again."""
        self._has_trials, self._has_owed = asyncio.Event(), asyncio.Event()

    async def run(self, connection: Session, deliver: Callable[[], Awaitable[None]]) -> None:
        """Publish on this connection, and run `deliver` once the broker has the states."""
        self._connection = connection
        try:
            # A broker without persistence has forgotten them if it was restarted.
            self._owed = set(self._states)
            await self._send_owed()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_states(connection))
                tasks.create_task(self._run_trials())
                await deliver()
        finally:
            self._connection = None
            self._refusals.lose_connection(+self._unanswered)
            self._unanswered = Counter()
            self._trials.clear()

    def send(self, message: Message) -> asyncio.Future[Outcome]:
        """Publish at QoS 1. The future never resolves if the connection is lost first."""
        assert self._connection
        outcome = asyncio.Future[Outcome]()
        known = self._outcome_without_sending(message)
        if message.is_state and known is not Outcome.DEFERRED:
            self._remember(message)
        if known:
            outcome.set_result(known)
            return outcome
        unanswered = self._unanswered

        def answered(answer: Answer) -> None:
            unanswered[message.topic] -= 1
            result = self._judge(message, answer.result())
            if not outcome.done():
                outcome.set_result(result)

        unanswered[message.topic] += 1
        _send(self._connection, message).add_done_callback(answered)
        return outcome

    def send_once(self, topic: str, payload: str) -> None:
        """Publish at QoS 0, to current subscribers only."""
        message = Message(topic, payload, expiry_s=ONCE_S)
        if self._connection and not self._outcome_without_sending(message):
            if refusal := self._connection.send_once(topic, payload):
                self._judge(message, refusal)
            else:
                # It gets no answer, so it may be why the connection is lost.
                self._unanswered[topic] = 1

    def restate(self, prefix: str) -> None:
        """Send the states under these topics again."""
        self._owed.update(topic for topic in self._states if topic.startswith(prefix))
        self._has_owed.set()

    def _outcome_without_sending(self, message: Message) -> Outcome | None:
        topic = message.topic
        if (settled := self._settled.pop(topic, None)) and settled[0] == message:
            return settled[1]
        if self._refusals.is_set_aside(topic, time.monotonic()):
            return Outcome.DEFERRED if message.can_wait else Outcome.GIVEN_UP
        if topic in self._trials or self._refusals.needs_trial(topic, message.size):
            self._trials.setdefault(topic, message)
            self._has_trials.set()
            return Outcome.DEFERRED
        return None

    def _remember(self, state: Message) -> None:
        self._owed.discard(state.topic)
        self._states.pop(state.topic, None)
        if state.payload:
            self._states[state.topic] = state
            if self._refusals.was_refused(state.topic):
                self._owed.add(state.topic)

    def _judge(self, message: Message, refusal: str | None) -> Outcome:
        topic = message.topic
        if refusal is None:
            self._refusals.accept(topic, message.size)
            return Outcome.DELIVERED
        self.on_refusal()
        if refusal == TOO_LARGE:
            text = "the broker refuses a message of %d bytes on %s, which is given up: %s"
            warn_rarely(
                log, ("size", topic), text, message.size, topic, refusal, level=logging.ERROR
            )
            return Outcome.GIVEN_UP
        text = "the broker refuses messages on %s: %s; check %s. Other topics go on"
        cause = "its ACL, and that it allows a dot in a topic" if "." in topic else "its ACL"
        # Log one line per bed, or per Home Assistant component, rather than per topic.
        key = ("refused", *topic.split("/")[:2])
        warn_rarely(log, key, text, topic, refusal, cause, level=logging.ERROR)
        self._refusals.set_aside(topic, time.monotonic())
        if topic in self._states:
            self._owed.add(topic)
        return Outcome.DEFERRED if message.can_wait else Outcome.GIVEN_UP

    async def _keep_states(self, connection: Session) -> None:
        renew_s = time.monotonic() + RENEW_S
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(RESTATE_S, renew_s - time.monotonic())):
                    await self._has_owed.wait()
            self._has_owed.clear()
            await self._send_owed()
            if time.monotonic() >= renew_s:
                renew_s = time.monotonic() + RENEW_S
                for state in self._states.values():
                    if state.expiry_s and not self._refusals.needs_trial(state.topic, state.size):
                        connection.renew(state.topic, state.payload, state.expiry_s)

    async def _send_owed(self) -> None:
        owed = [topic for topic in self._states if topic in self._owed]
        for first in range(0, len(owed), BATCH):
            # A newer state may have been sent, or withdrawn, while the last batch was awaited.
            topics = [topic for topic in owed[first : first + BATCH] if topic in self._owed]
            await asyncio.gather(*[self.send(self._states[topic]) for topic in topics])

    async def _run_trials(self) -> None:
        while await self._has_trials.wait():
            self._has_trials.clear()
            try:
                await self._try_all()
            except BrokerError as error:
                text = "no second connection to the broker, to find what it refuses: %s"
                warn_rarely(log, "trial", text, error)
                await asyncio.sleep(RESTATE_S)
                while self._trials:
                    self._refusals.do_without_trial(self._trials.popitem()[0])
                self._trial_ended()

    async def _try_all(self) -> None:
        if not self._trials:
            return
        session = await self._open_trial()
        try:
            while self._trials:
                message = self._most_urgent(self._trials.values())
                # The connection may be lost by chance once, so it takes two losses to refuse.
                for _ in range(2):
                    try:
                        refusal = await session.wait_for(_send(session, message))
                        break
                    except NoAnswer as error:
                        await session.close()
                        session = await self._open_trial()
                        is_large = self._refusals.is_too_large(message.topic, message.size)
                        refusal = TOO_LARGE if is_large else str(error)
                else:
                    self._refusals.become_wary()
                del self._trials[message.topic]
                outcome = self._judge(message, refusal)
                if message.is_state:
                    self._remember(message)
                if outcome is not Outcome.DEFERRED:
                    self._settled[message.topic] = message, outcome
                self._trial_ended()
                if refusal:
                    await asyncio.sleep(_AFTER_A_FAILED_TRIAL_S)
        finally:
            await session.close()

    def _most_urgent(self, messages: Iterable[Message]) -> Message:
        """Topics that were never refused go first. Among them, stages are first and states last."""
        was_refused = self._refusals.was_refused
        return min(messages, key=lambda m: (was_refused(m.topic), not m.can_wait, m.is_state))

    def _trial_ended(self) -> None:
        self._has_owed.set()
        self.on_trial_end()


def _send(session: Session, message: Message) -> Answer:
    return session.send(
        message.topic, message.payload, retain=message.retain, expiry_s=message.expiry_s
    )
