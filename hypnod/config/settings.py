"""The daemon's configuration file."""

import os
import re
from pathlib import Path
from typing import Annotated, Final, Self

from pydantic import AfterValidator, Field, model_validator

from hypnod.config.devices import overlap
from hypnod.config.loading import BadSetting, RelativePath, load
from hypnod.config.mqtt import Endpoint, Host, MqttSettings, Port, Section
from hypnod.config.now import NowSettings
from hypnod.config.selection import SelectionSettings
from hypnod.config.sources import Limits, MqttSourceSettings, Role, SourceSettings
from hypnod.messages import Topics

MAX_SOURCES: Final = 8


def check_bed_name(name: str) -> str:
    """A bed's name becomes a topic level, a metric label and a folder."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", name, re.ASCII):
        raise ValueError(
            "a bed's name is 1 to 64 ASCII letters, digits and _ . -, "
            "and begins with a letter or digit"
        )
    if name == "status":
        raise ValueError("no bed can be called 'status': the daemon's own topic has that name")
    return name


class HttpSettings(Endpoint):
    port: Port = 9750
    allowed_hosts: tuple[Host, ...] = ()
    open: bool = False
    """Whether every user of the machine may use the page without a key."""

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        self.check_listening()
        if self.open and self.password_file:
            raise BadSetting("means no password, so it cannot go with `password_file`", "open")
        return self


class BedSettings(Section):
    sources: tuple[SourceSettings, ...]
    sensors: dict[str, Role] = Field(default_factory=dict)
    units: dict[str, str] = Field(default_factory=dict)
    record: bool | None = None
    """If this is None, the top-level `record` applies."""
    now: NowSettings | None = None
    lsl_out: bool = False

    @model_validator(mode="after")
    def _has_sources(self) -> Self:
        if not 1 <= len(self.sources) <= MAX_SOURCES:
            raise BadSetting(f"should list 1 to {MAX_SOURCES} sources", "sources")
        if sum(source.type == "mqtt" and not source.topic for source in self.sources) > 1:
            raise BadSetting("one mqtt source hears all of the bed's signal topics", "sources")
        names = [name for device in self.devices for name in device.channels]
        if len(set(names)) < len(names):
            raise BadSetting(
                f"two devices have a channel {max(names, key=names.count)!r}", "sources"
            )
        return self

    @property
    def devices(self) -> list[MqttSourceSettings]:
        """The mqtt sources that have a topic of their own."""
        return [source for source in self.sources if source.type == "mqtt" and source.topic]

    @property
    def device_topics(self) -> list[str]:
        return [device.topic for device in self.devices if device.topic]


def default_state_dir() -> Path:
    return Path(os.environ.get("STATE_DIRECTORY", "state"))


class Settings(Section):
    mqtt: MqttSettings = MqttSettings()
    http: HttpSettings = HttpSettings()
    state_dir: RelativePath = Field(default_factory=default_state_dir, validate_default=True)
    model: RelativePath | None = None
    selection: SelectionSettings = SelectionSettings()
    grace_s: float = Field(default=2, ge=0, le=25)
    idle_end_s: float = Field(default=1800, gt=0, le=86400)
    retention_days: float | None = Field(default=None, gt=0, le=36500)
    record: bool = False
    limits: Limits = Limits()
    queue_mb: float = Field(default=256, gt=0)
    beds: dict[Annotated[str, AfterValidator(check_bed_name)], BedSettings]

    @model_validator(mode="after")
    def _has_beds(self) -> Self:
        if not self.beds:
            raise BadSetting("should name at least one bed", "beds")
        return self

    @model_validator(mode="after")
    def _devices_keep_off_our_topics(self) -> Self:
        topics = Topics(self.mqtt.prefix)
        of_a_bed = (
            *(topics.stage, topics.revision, topics.now, topics.event, topics.sensors),
            *(topics.status, topics.summary, topics.night, topics.reply),
        )
        ours = [topics.daemon("#"), *(topic("+") for topic in of_a_bed)]
        for name, bed in self.beds.items():
            for number, source in enumerate(bed.sources):
                topic = source.topic if source.type == "mqtt" else None
                if taken := topic and next((own for own in ours if overlap(topic, own)), None):
                    keys = ("beds", name, "sources", number, "topic")
                    raise BadSetting(f"would also hear hypnod's own messages on {taken}", *keys)
        return self


def load_settings(path: Path) -> Settings:
    return load(path, Settings)
