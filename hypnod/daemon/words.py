"""One name for each label and each fault, on the ward page and in the terminal."""

from collections.abc import Iterable
from typing import Final, cast

from hypnod.messages import StageMessage
from hypnod.sensors.kinds import KINDS, VIEWS
from hypnod.terms import GROUPS, StageGroup

LABELS: Final[dict[StageGroup, str]] = {
    "W": "Awake",
    "N1": "Dozing",
    "N2": "Light sleep",
    "N3": "Deep sleep",
    "R": "REM sleep",
    "light": "Light sleep",
    "NREM": "Non-REM sleep",
    "sleep": "Asleep",
    "unsure": "Unsure",
}

# A sensor state's name, and its remedy.
_FAULTS: Final[dict[str, tuple[str, str]]] = {
    "missing": ("no data", "Check that the {} is on, connected and sending."),
    "flat": ("flat", "Check that the {} is in place and plugged in."),
    "railed": ("off scale", "Attach the {} again, or lower the gain."),
    "mains": ("mains hum", "Attach the {} again, away from power cables."),
    "noise": ("noisy", "Check the {}'s contact and cable."),
    "pops": ("loose", "Fix the {} more firmly."),
    "wrong_unit": ("wrong unit", "Give its true unit under `units:` in the bed's configuration."),
    "no_beats": ("no heartbeat found", "Check the sleeper, then the {}."),
    "implausible": ("implausible signal", "Check that the right {} is in this socket."),
    "conflict": ("two devices send it", "Give each device its own bed or sensor name."),
}
# For each rhythm field of a message: the view that it excludes, and why. The texts describe the
# intervals and make no diagnosis.
_RHYTHMS: Final = {
    ("heart_rhythm", "irregular"): ("ecg", "The heartbeat is too irregular to tell sleep from"),
    ("heart_rhythm", "fixed"): ("ecg", "The heartbeat is too even to tell sleep from"),
    ("breathing_rhythm", "fixed"): ("resp", "Breathing is too even to tell sleep from"),
}


def unused_views(message: StageMessage) -> dict[str, str]:
    """Why a view does not count for the stage, although its sensor works."""
    return dict(
        why for (field, rhythm), why in _RHYTHMS.items() if getattr(message, field) == rhythm
    )


def fault_name(state: str) -> str:
    return _FAULTS[state][0] if state in _FAULTS else state.replace("_", " ")


def fault_remedy(state: str, kind: str | None) -> str:
    device = KINDS[kind].device if kind in KINDS else "sensor"
    return _FAULTS[state][1].format(device) if state in _FAULTS else ""


def title_of(kind: str) -> str:
    return KINDS[kind].title if kind in KINDS else kind


def label_of(message: StageMessage) -> StageGroup | None:
    """Messages from before there were labels have only a stage. An unknown label tells nothing."""
    label = message.label or message.stage
    return cast(StageGroup | None, label) if label is None or label in GROUPS else "unsure"


def certainty(message: StageMessage) -> float:
    """The probability that the label is right."""
    label, probabilities = label_of(message), message.probabilities or {}
    return sum(probabilities.get(stage, 0) for stage in GROUPS[label]) if label else 0


def verdict(message: StageMessage) -> str:
    """The label, then its words and how sure it is, in columns."""
    label = label_of(message)
    if label is None:
        return "no stage"
    sure = "" if label == "unsure" else f"{certainty(message):.0%}"
    return f"{label:6} {LABELS[label]:13} {sure:>4}"


def remarks(message: StageMessage) -> list[str]:
    """What limits a result, and the sensors' faults."""
    without = lacking(message) if message.stage else None
    return [
        *(["unreliable"] if message.stage and not message.reliable else []),
        *([f"no {without}"] if without else []),
        *(why[0].lower() + why[1:] for why in unused_views(message).values()),
        *(f"{name}: {fault_name(s)}" for name, s in message.sensors.items() if s != "ok"),
    ]


def vitals(message: StageMessage) -> list[str]:
    known = message.vitals
    forms = {
        "heart {:.0f}/min": known.heart_rate_bpm,
        "breathing {:.0f}/min": known.breath_rate_per_min,
        "SpO2 {:.0f}%": known.spo2_percent,
    }
    return [form.format(value) for form, value in forms.items() if value is not None]


def lacking(message: StageMessage) -> str | None:
    """The title of the view that staging relies on most, if the result was made without it."""
    return None if message.views.get(VIEWS[0]) == "observed" else title_of(VIEWS[0])


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def duration(span_s: float) -> str:
    hours, minutes = divmod(int(span_s // 60), 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min" if minutes else f"{span_s:.0f} s"
