"""What `hypnod night` does: ask a running daemon, or go to its store."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Final

import aiomqtt
from pydantic import ValidationError

from hypnod.config.mqtt import MqttSettings
from hypnod.daemon.corrections import correct_ended, parts_of
from hypnod.daemon.marks import describe_mark
from hypnod.daemon.mqtt.connection import client_options
from hypnod.errors import HypnodError, option
from hypnod.formats.typed_times import parse_clock, wall_times
from hypnod.messages import NightAction, NightCommand, NightReply, Topics
from hypnod.store.nights import Mark, StoredNight, open_store
from hypnod.store.shards import BedLocks

ANSWER_S: Final = 10


async def ask(
    mqtt: MqttSettings, bed: str, action: NightAction, at: datetime | None = None
) -> NightReply:
    topics, request = Topics(mqtt.prefix), uuid.uuid4().hex
    command = NightCommand(action=action, request=request, at=at)
    async with _connected(mqtt) as client:
        await client.subscribe(topics.reply(bed), qos=1)
        await client.publish(topics.night(bed), command.model_dump_json(exclude_none=True), qos=1)
        with suppress(TimeoutError):
            async with asyncio.timeout(ANSWER_S):
                async for message in client.messages:
                    with suppress(ValidationError):
                        reply = NightReply.model_validate_json(message.payload)
                        if reply.request == request:
                            return reply
    raise HypnodError(
        f"no daemon answered for {bed} on {mqtt.host}:{mqtt.port} within {ANSWER_S} s: "
        "is one running, with a bed of that name? If it is only down, the broker keeps the "
        "command for it, so do not send it again"
    )


def time_meant(text: str, near: datetime) -> datetime:
    """Parse a date and time, or a time of day on the day that is closest to `near`.

    The time is local unless it has an offset.
    """
    problem = HypnodError(f"{option('at')} takes 23:10 or 2026-03-01T23:10, not {text!r}")
    if (clock := parse_clock(text)) is None:
        raise problem
    zone = None if clock.offset_s is None else timezone(timedelta(seconds=clock.offset_s))
    try:
        walls = wall_times(clock, near.astimezone(zone).date(), (-1, 0, 1))
        times = [wall.replace(tzinfo=zone).astimezone() for wall in walls]
    except (ValueError, OverflowError):
        raise problem from None
    return min(times, key=lambda time: abs(time - near))


def mark_ended_night(state_dir: Path, night_id: str, mark: Mark, at: str) -> str:
    with open_store(state_dir) as store:
        night = store.night(night_id)
        parts = parts_of(store, night)
    start, end = parts[0].start, parts[-1].end
    if end is None:
        raise HypnodError(f"{parts[-1].id} is still open: name its bed, {night.bed}")
    marks = {mark: time_meant(at, start + (end - start) / 2)}
    return describe_mark(correct_ended(state_dir, night.id, marks), mark)


def delete_night(state_dir: Path, night_id: str, mqtt: MqttSettings | None) -> bool:
    """Returns whether the broker has been told to forget what it retains of the night."""
    with open_store(state_dir, write=True) as store, closing(BedLocks(state_dir)) as locks:
        night = store.night(night_id)
        is_running = not locks.take(night.bed)
        if night.end is None and is_running:
            raise HypnodError(f"{night.id} is still open: first `hypnod night {night.bed} end`")
        store.delete(night.id)
        locks.release(night.bed)
        if not store.overwrite_deleted():
            raise HypnodError(
                f"{night.id} is removed, but not yet overwritten: another program, such as a "
                "backup, is still reading the store. Its pages are overwritten when that has "
                "ended. A backup that was under way has the night"
            )
        until_s = time.monotonic() + (ANSWER_S if is_running else 0)
        while (topics := store.retained_topics(night.id)) and time.monotonic() < until_s:
            time.sleep(0.1)
    if topics and mqtt and not is_running:
        with suppress(HypnodError):
            # The embedded broker retains nothing over a stop.
            if not mqtt.embedded:
                asyncio.run(_clear(mqtt, topics))
            return True
    return not topics


def list_nights(state_dir: Path, bed: str | None = None) -> list[str]:
    """One line per night, beginning with its id, the most recently opened first."""
    with open_store(state_dir) as store:
        nights = store.nights(bed)
    width = max((len(night.id) for night in nights), default=0)
    return [f"{night.id:{width}}  {night.epochs:5} epochs  {_state(night)}" for night in nights]


def _state(night: StoredNight) -> str:
    return ("ended" if night.end else "open") + ("  simulated" if night.simulated else "")


async def _clear(mqtt: MqttSettings, topics: list[str]) -> None:
    async with _connected(mqtt) as client:
        for topic in topics:
            await client.publish(topic, b"", qos=1, retain=True)


@asynccontextmanager
async def _connected(mqtt: MqttSettings) -> AsyncIterator[aiomqtt.Client]:
    try:
        async with aiomqtt.Client(**client_options(mqtt)) as client:
            yield client
    except aiomqtt.MqttError as error:
        raise HypnodError(f"the MQTT broker at {mqtt.host}:{mqtt.port}: {error}") from None
