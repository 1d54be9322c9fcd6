"""What a daemon's beds have in common, and what they leave for the end of the step."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVarTuple

from hypnod.config.selection import SelectionSettings
from hypnod.daemon.metrics import Metrics
from hypnod.daemon.mqtt.discovery import announce
from hypnod.daemon.web.ward import Ward
from hypnod.messages import Topics
from hypnod.models.model import Model
from hypnod.pipeline.hindsight import Hindsight
from hypnod.pipeline.monitor import Monitor
from hypnod.store.changes import Change, Outgoing
from hypnod.store.writer import StoreWriter

Arguments = TypeVarTuple("Arguments")


@dataclass
class Site:
    model: Model
    selection: SelectionSettings
    state_dir: Path
    topics: Topics
    daemon_topic: str
    daemon_id: str
    home_assistant: bool
    writer: StoreWriter
    metrics: Metrics
    ward: Ward
    """It belongs to the event loop, so the step calls it only through `tell`."""
    publish: Callable[[str, str], object]
    """Sends a topic and a payload at once, bypassing the store."""
    changes: list[Change] = field(default_factory=list)
    calls: list[tuple[Callable[..., object], tuple[object, ...]]] = field(default_factory=list)
    to_save: set[str] = field(default_factory=set)
    """The beds whose state is stored at the end of this step."""
    unsaved_from: dict[str, int] = field(default_factory=dict)
    """By bed, the first address in the log that its stored state does not account for."""

    def put(self, change: Change) -> None:
        """Store a change at the end of the step, together with its bed's state."""
        self.changes.append(change)
        self.to_save.add(change.bed)

    def tell(self, function: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
        """Have the event loop make a call before the step ends, in order with the others."""
        self.calls.append((function, arguments))

    @cached_property
    def hindsight(self) -> bytes | None:
        return own.dump() if (own := Hindsight.of(self.model)) else None

    def monitor(self, snapshot: bytes) -> Monitor:
        return Monitor(self.model, selection=self.selection, saved=snapshot)

    def discovery(self, bed: str, *, withdraw: bool = False) -> Change:
        entities = announce(bed, self.topics, self.daemon_topic) if self.home_assistant else {}
        if withdraw and entities:
            entities = dict.fromkeys([*entities, self.topics.summary(bed)], "")
        return Change(bed, [Outgoing(topic, text, "state") for topic, text in entities.items()])
