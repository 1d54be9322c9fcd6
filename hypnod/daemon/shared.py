"""What a daemon's beds have in common."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from hypnod.config.selection import SelectionSettings
from hypnod.daemon.mqtt.discovery import announce
from hypnod.daemon.web.ward import Ward
from hypnod.daemon.work import Waiting
from hypnod.messages import BedStatus, Topics
from hypnod.models.model import Model
from hypnod.pipeline.hindsight import Hindsight
from hypnod.pipeline.monitor import Monitor
from hypnod.store.changes import Change, Outgoing


@dataclass(frozen=True)
class Shared:
    model: Model
    selection: SelectionSettings
    state_dir: Path
    topics: Topics
    daemon_topic: str
    home_assistant: bool
    ward: Ward
    publish: Callable[[str, str], None]
    """Sends a topic and a payload at once, bypassing the store."""
    waiting: Waiting = field(default_factory=Waiting)

    @cached_property
    def hindsight(self) -> bytes | None:
        return own.dump() if (own := Hindsight.of(self.model)) else None

    def monitor(self, context: bytes) -> Monitor:
        return Monitor(self.model, selection=self.selection, saved=context)

    def status(self, status: BedStatus) -> Change:
        # A connection has only one last will, so a killed daemon's bed statuses must expire.
        lapses = status.state in ("live", "silent")
        topic, payload = self.topics.status(status.bed), status.model_dump_json()
        message = Outgoing(topic, payload, "lease" if lapses else "state")
        return Change(status.bed, [message], published=[status])

    def discovery(self, bed: str, *, withdraw: bool = False) -> Change:
        entities = announce(bed, self.topics, self.daemon_topic) if self.home_assistant else {}
        if withdraw and entities:
            entities = dict.fromkeys([*entities, self.topics.summary(bed)], "")
        return Change(bed, [Outgoing(topic, text, "state") for topic, text in entities.items()])
