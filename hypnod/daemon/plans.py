"""Checks of the configured beds, shared by `hypnod check`, start-up and reload."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, Self

from hypnod.config.document import read_document
from hypnod.config.loading import BadSetting
from hypnod.config.mqtt import UNSET_CREDENTIALS
from hypnod.config.settings import BedSettings, Settings, load_settings
from hypnod.config.sources import Limits, MqttSourceSettings, ReplaySettings
from hypnod.daemon.mqtt.connection import client_options
from hypnod.errors import HypnodError
from hypnod.sources import Sources, open_sources
from hypnod.sources.extras import import_pylsl
from hypnod.store.shards import Shard

CANNOT_WORK: Final = "a source cannot work; `hypnod check` says why"
"""Logged in place of the cause, which may name a patient's file."""


@dataclass(frozen=True, slots=True)
class Plan:
    """All that a bed depends on. A reload leaves a bed alone if its plan is the same."""

    name: str
    bed: BedSettings
    grace_s: float
    idle_end_s: float
    limits: Limits
    record: bool

    @classmethod
    def of(cls, name: str, settings: Settings) -> Self:
        bed = settings.beds[name]
        record = settings.record if bed.record is None else bed.record
        return cls(name, bed, settings.grace_s, settings.idle_end_s, settings.limits, record)

    def sources(self) -> Sources:
        return open_sources(
            self.bed.sources, self.bed.sensors, self.bed.units, self.limits, self.record
        )


@dataclass(slots=True)
class CheckedBed:
    plan: Plan
    sources: Sources
    identity: str = ""
    notes: list[str] = field(default_factory=list)
    fault: str | None = None
    """Why a source cannot work. It may name a file, and so a patient."""

    @property
    def cause(self) -> str | None:
        return self.fault and without_paths(self.fault, self.plan)


def without_paths(text: str, plan: Plan) -> str:
    """The text without file names, which may name a patient, for the log and the page."""
    for source in plan.bed.sources:
        if isinstance(source, ReplaySettings):
            stem = re.escape(str(source.path.with_suffix("")))
            text = re.sub(rf"{stem}(\.\w+)*", "the recording", text)
    return re.sub(r"`(\w+)=`", r"`\1`", text)


def check_beds(settings: Settings, shard: Shard, running: Mapping[str, Plan]) -> list[CheckedBed]:
    """The shard's beds that are new or changed. Opens their files, so it blocks."""
    plans = (Plan.of(name, settings) for name in settings.beds if shard.has(name))
    return [_check_bed(plan) for plan in plans if running.get(plan.name) != plan]


def leaving_bed(name: str, settings: Settings) -> CheckedBed:
    """A stand-in that finishes the last night of a bed removed while no daemon ran."""
    bed = BedSettings(sources=(MqttSourceSettings(),))
    plan = Plan(name, bed, settings.grace_s, settings.idle_end_s, settings.limits, settings.record)
    return CheckedBed(plan, plan.sources())


def _check_bed(plan: Plan) -> CheckedBed:
    checked = CheckedBed(plan, plan.sources())
    try:
        if plan.bed.lsl_out:
            import_pylsl()
        if checked.sources.mqtt:
            checked.sources.mqtt.check()
        for source in checked.sources.pulled:
            checked.notes += source.check()
        checked.identity = checked.sources.identity()
    except (HypnodError, OSError) as error:
        checked.fault = str(error)
    return checked


def check_secrets(settings: Settings, running: Settings | None = None) -> None:
    """An unreadable password or certificate is a configuration error, so it is not retried."""
    client_options(settings.mqtt)
    settings.http.password()
    if running and running.mqtt.embedded:
        try:
            settings.mqtt.model_copy(update={"host": running.mqtt.host}).check_listening()
        except BadSetting:
            problem = f"mqtt: the embedded broker listens on {running.mqtt.host}: keep a password"
            raise HypnodError(problem) from None


def fixed_changes(running: Settings, settings: Settings) -> list[str]:
    """The keys that have changed, and that a reload cannot apply."""
    account = {"username", "password_file"}
    reloaded = {"mqtt": account, "http": {*account, "allowed_hosts", "open"}}
    keys = {"mqtt", "http", "state_dir", "model", "selection", "queue_mb"}
    old, new = (one.model_dump(include=keys, exclude=reloaded) for one in (running, settings))
    return [key for key in old if old[key] != new[key]]


def check_file(config: Path) -> tuple[Settings, list[str]]:
    """Raise whatever a start would. Returns the settings, and warnings."""
    settings, root = load_settings(config), read_document(config)
    notes = []

    def error_at(problem: object, *keys: str) -> HypnodError:
        node = root
        for key in keys:
            node = node.children.get(key, node)
        return HypnodError(f"{config}, line {node.line}: {'.'.join(keys)}: {problem}")

    for key, read in (
        ("mqtt", lambda: client_options(settings.mqtt)),
        ("http", settings.http.password),
    ):
        try:
            read()
        except HypnodError as error:
            if UNSET_CREDENTIALS not in str(error):
                raise error_at(error, key) from None
            notes.append(f"{key}: systemd credentials can only be read inside the service")
    if settings.mqtt.embedded and settings.mqtt.home_assistant:
        notes.append(
            "mqtt: the embedded broker speaks only MQTT 3.1.1. Home Assistant asks for MQTT 5 by "
            "default, and has announced the end of 3.1.1: use Mosquitto or its own broker"
        )
    for name in settings.beds:
        checked = _check_bed(Plan.of(name, settings))
        if checked.fault:
            raise error_at(checked.fault, "beds", name, "sources")
        notes += [f"{name}: {note}" for note in checked.notes]
    notes += _shared_signals(settings)
    if settings.model:
        from hypnod.models.bundle import load_model

        try:
            load_model(settings.model)
        except HypnodError as error:
            raise error_at(error, "model") from None
    return settings, notes


def _shared_signals(settings: Settings) -> list[str]:
    """Find beds that share a signal, since one would show another sleeper's stages."""
    first_beds: dict[tuple[str | None, str], str] = {}
    notes = {}
    for name, bed in settings.beds.items():
        for device in bed.devices:
            for channel in device.channels.values():
                if (
                    first := first_beds.setdefault((device.topic, channel.expression), name)
                ) != name:
                    notes[name] = f"{name} reads the same signal on {device.topic} as {first}"
    return list(notes.values())
