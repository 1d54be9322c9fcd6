"""Home Assistant's MQTT discovery: each bed as a device. A template's None is an unknown state."""

import json
import re
from collections.abc import Mapping
from typing import Any, Final, get_args

from hypnod.messages import EventKind, NightAction, Topics
from hypnod.terms import GROUPS, STAGES

# Home Assistant runs a template only when a message comes, and then counts `expire_after`. So a
# stage is shown for this long, and only if it stays valid for as long.
SHOWN_FOR_S: Final = 45

_VALID_FOR_S: Final = "as_timestamp(value_json.valid_until) - as_timestamp(now())"
_IS_REPEAT: Final = "this is defined and this.attributes.get('id') == value_json.id"
_BUTTONS: Final[dict[NightAction, tuple[str, str]]] = {
    "new": ("New night", "mdi:bed"),
    "end": ("End night", "mdi:bed-empty"),
    "lights-off": ("Lights off", "mdi:lightbulb-off"),
    "lights-on": ("Lights on", "mdi:lightbulb-on"),
}
# Each vital sign's name and unit in Home Assistant, by the path of its field.
_VITALS: Final = {
    "vitals.heart_rate_bpm": ("Heart rate", "bpm"),
    "vitals.breath_rate_per_min": ("Breathing rate", "/min"),
    "vitals.spo2_percent": ("SpO2", "%"),
}
_TOTALS: Final = {
    "total_sleep_min": ("Last night's sleep", "min"),
    "sleep_efficiency_percent": ("Last night's sleep efficiency", "%"),
    "sleep_latency_min": ("Last night's time to fall asleep", "min"),
    "waso_min": ("Last night's wake after sleep onset", "min"),
    "awakenings": ("Last night's awakenings", None),
    "stage_min.N3": ("Last night's deep sleep", "min"),
    "stage_min.R": ("Last night's REM sleep", "min"),
    "disturbed_breathing_min_per_h": ("Last night's disturbed breathing", "min/h"),
}

Entities = dict[tuple[str, str], dict[str, Any]]
"""Entity configurations, keyed by Home Assistant's component and our own name."""


def announce(bed: str, topics: Topics, daemon_topic: str) -> dict[str, str]:
    """Payloads by topic, to be retained. An empty payload on the same topics removes the bed."""
    node = _identifier(f"{topics.prefix}/{bed}")
    daemon_is_live = _available(daemon_topic, "value_json.live")
    from_stage = {
        "state_topic": topics.stage(bed),
        "availability": [
            daemon_is_live,
            _available(topics.status(bed), "value_json.live"),
            _available(topics.stage(bed), f"{_VALID_FOR_S} >= {SHOWN_FOR_S}"),
        ],
        "expire_after": SHOWN_FOR_S,
    }
    entities: Entities = {key: from_stage | entity for key, entity in _of_stage().items()}
    # It has no availability: on its return Home Assistant would fire the last event again.
    entities["event", "event"] = {
        "name": "Sleep event",
        "state_topic": topics.event(bed),
        "event_types": get_args(EventKind),
        # An empty result is ignored, so a backlog of old events or a repeat switches nothing.
        "value_template": f"{{% if {_VALID_FOR_S} > 0 and not ({_IS_REPEAT}) %}}"
        "{{ dict(value_json, event_type=value_json.kind) | tojson }}{% endif %}",
    }
    for key, entity in _numbers(_TOTALS).items():
        entities[key] = entity | {"state_topic": topics.summary(bed)}
    for action, (name, icon) in _BUTTONS.items():
        entities["button", action] = {
            "name": name,
            "icon": icon,
            "command_topic": topics.night(bed),
            "payload_press": action,
            "qos": 1,
            "availability": [daemon_is_live],
        }
    shared = {
        "availability_mode": "all",
        "device": {"identifiers": [node], "name": bed, "manufacturer": "hypnod"},
        "origin": {"name": "hypnod"},
    }
    return {
        f"homeassistant/{component}/{node}/{name}/config": json.dumps(
            {**entity, **shared, "unique_id": f"{node}_{name}"}
        )
        for (component, name), entity in entities.items()
    }


def _of_stage() -> Entities:
    label, stage = _field("label"), _field("stage")
    enum = {"icon": "mdi:sleep", "device_class": "enum"}
    return {
        ("binary_sensor", "sleeping"): {
            "name": "Asleep",
            "icon": "mdi:sleep",
            "value_template": f"{{{{ None if {label} in [none, 'unsure']"
            f" else 'OFF' if {label} == 'W' else 'ON' }}}}",
        },
        ("sensor", "label"): {
            **enum,
            "name": "Sleep label",
            "options": list(GROUPS),
            "value_template": f"{{{{ {label} }}}}",
        },
        ("sensor", "stage"): {
            **enum,
            "name": "Sleep stage",
            "options": STAGES,
            "value_template": f"{{{{ {stage} }}}}",
        },
        ("sensor", "confidence"): {"name": "Confidence", **_percent("confidence")},
        ("sensor", "asleep"): {"name": "Probability of sleep", **_percent("asleep")},
        **_numbers(_VITALS),
    }


def _numbers(fields: Mapping[str, tuple[str, str | None]]) -> Entities:
    entities: Entities = {}
    for path, (name, unit) in fields.items():
        entities["sensor", path.replace(".", "_")] = {
            "name": name,
            "state_class": "measurement",
            "suggested_display_precision": 0,
            "value_template": f"{{{{ {_field(path)} }}}}",
            **({"unit_of_measurement": unit} if unit else {}),
            **({"device_class": "duration"} if unit == "min" else {}),
        }
    return entities


def _field(path: str) -> str:
    """A deleted night leaves an empty payload, and a group of figures may be null as a whole."""
    value = "value_json"
    for key in path.split("."):
        value = f"({value} | default({{}}, true)).get('{key}')"
    return value


def _identifier(text: str) -> str:
    """Home Assistant allows only [A-Za-z0-9_-] in these topics. Different names stay different."""
    return re.sub(r"[^A-Za-z0-9-]", lambda match: f"_{ord(match[0]):x}_", text)


def _available(topic: str, condition: str) -> dict[str, str]:
    template = f"{{{{ 'online' if value_json is defined and {condition} else 'offline' }}}}"
    return {"topic": topic, "value_template": template}


def _percent(field: str) -> dict[str, str]:
    value = _field(field)
    return {
        "unit_of_measurement": "%",
        "value_template": f"{{{{ None if {value} is none else ({value} * 100) | round | int }}}}",
    }
