"""JSON Schemas from the payloads' types, and the AsyncAPI document that ties them to topics."""

import json
import re
from dataclasses import dataclass
from typing import Any, Final, Literal

import yaml

from hypnod import messages
from hypnod.sources import payloads

_PARAMETERS: Final = {
    "bed": "The bed's name in the configuration.",
    "sensor": "The sensor's label.",
    "shard": "`<i>-of-<n>`, for a daemon that is one of several shards.",
}


@dataclass(frozen=True, slots=True)
class _Channel:
    name: str
    address: str
    action: Literal["send", "receive"]
    payload: str
    retained: bool = False
    qos: int = 1


def documents() -> dict[str, str]:
    """Each file's text, by name."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    files = {
        f"{name}.json": json.dumps(dialect | schema, indent=2) + "\n"
        for name, schema in _schemas().items()
    }
    return files | {"asyncapi.yaml": yaml.safe_dump(_asyncapi(), sort_keys=False)}


def _schemas() -> dict[str, dict[str, Any]]:
    published: dict[str, type[messages.Published]] = {
        "stage": messages.StageMessage,
        "sensors": messages.SensorsMessage,
        "event": messages.Event,
        "bed-status": messages.BedStatus,
        "daemon-status": messages.DaemonStatus,
        "night-reply": messages.NightReply,
        "now": messages.NowMessage,
        "summary": messages.NightSummary,
    }
    return {
        **{name: kind.model_json_schema(mode="serialization") for name, kind in published.items()},
        "night-command": messages.NightCommand.model_json_schema(),
        "signal": payloads.schema(),
    }


def _asyncapi() -> dict[str, Any]:
    topics, bed = messages.Topics(), "{bed}"
    channels = [
        _Channel("signal", topics.signal(bed, "{sensor}"), "receive", "signal"),
        _Channel("night", topics.night(bed), "receive", "night-command"),
        _Channel("nightReply", topics.reply(bed), "send", "night-reply"),
        _Channel("stage", topics.stage(bed), "send", "stage", retained=True),
        _Channel("revision", topics.revision(bed), "send", "stage"),
        _Channel("now", topics.now(bed), "send", "now", qos=0),
        _Channel("summary", topics.summary(bed), "send", "summary", retained=True),
        _Channel("sensors", topics.sensors(bed), "send", "sensors", retained=True),
        _Channel("event", topics.event(bed), "send", "event"),
        _Channel("bedStatus", topics.status(bed), "send", "bed-status", retained=True),
        _Channel("daemonStatus", topics.daemon(), "send", "daemon-status", retained=True),
        _Channel("shardStatus", topics.daemon("{shard}"), "send", "daemon-status", retained=True),
    ]
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "hypnod",
            "version": "1",
            "description": "Live sleep stages over MQTT. The first topic level is `mqtt.prefix`. "
            "A signal may also be sent in binary, and a night command as a bare word.",
        },
        "defaultContentType": "application/json",
        "servers": {"broker": {"host": "127.0.0.1:1883", "protocol": "mqtt"}},
        "channels": {channel.name: _describe(channel) for channel in channels},
        "operations": {
            channel.name: {
                "action": channel.action,
                "channel": {"$ref": f"#/channels/{channel.name}"},
                "bindings": {"mqtt": {"qos": channel.qos, "retain": channel.retained}},
            }
            for channel in channels
        },
    }


def _describe(channel: _Channel) -> dict[str, Any]:
    names = re.findall(r"\{(\w+)\}", channel.address)
    return {
        "address": channel.address,
        **({"parameters": {n: {"description": _PARAMETERS[n]} for n in names}} if names else {}),
        "messages": {channel.payload: {"payload": {"$ref": f"./{channel.payload}.json"}}},
    }
