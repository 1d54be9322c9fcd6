"""The daemon's configuration file."""

import os
import re
from pathlib import Path
from typing import Annotated, Final, Self

from pydantic import AfterValidator, Field, model_validator

from hypnod.config.loading import BadSetting, RelativePath, load
from hypnod.config.mqtt import Endpoint, Host, MqttSettings, Port, Section
from hypnod.config.now import NowSettings
from hypnod.config.selection import SelectionSettings
from hypnod.config.sources import Limits, Role, SourceSettings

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
    """None follows the file's own `record`."""
    now: NowSettings | None = None
    lsl_out: bool = False

    @model_validator(mode="after")
    def _has_sources(self) -> Self:
        if not 1 <= len(self.sources) <= MAX_SOURCES:
            raise BadSetting(f"should list 1 to {MAX_SOURCES} sources", "sources")
        if sum(source.type == "mqtt" for source in self.sources) > 1:
            raise BadSetting("one mqtt source hears all of the bed's signal topics", "sources")
        return self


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


def load_settings(path: Path) -> Settings:
    return load(path, Settings)
