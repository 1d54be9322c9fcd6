"""A night as a list of annotations, which each export and hand-over writes in its own way.

Onsets count from the recording's first sample.
"""

from typing import Final

from hypnod.formats.edf import Annotation
from hypnod.formats.text import printable
from hypnod.reports.epochs import Told, runs
from hypnod.reports.night import Night
from hypnod.terms import EPOCH_S

_EVENTS: Final = {
    "breathing_pause": "Breathing pause",
    "hypopnoea": "Hypopnoea",
    "desaturation": "Desaturation",
}


def stage_text(stage: Told | None) -> str:
    """EDF+'s standard texts, and one for sleep whose stage is not known."""
    return f"Sleep stage {'asleep' if stage == 'sleep' else stage or '?'}"


def of_stages(night: Night) -> list[Annotation]:
    return [
        Annotation(night.offset_s + first * EPOCH_S, count * EPOCH_S, stage_text(stage))
        for first, count, stage in runs(night.stages)
    ]


def of_lights(night: Night) -> list[Annotation]:
    marks = (night.lights.off_s, "Lights off"), (night.lights.on_s, "Lights on")
    return [
        Annotation(max(round(night.offset_s + time_s, 3), 0), None, text)
        for time_s, text in marks
        if time_s is not None
    ]


def of_events(night: Night) -> list[Annotation]:
    """Breathing events and markers. A marker's prefix keeps it from being read as a stage."""
    events = [
        Annotation(round(e.start_s, 3), round(e.duration_s, 3), _EVENTS.get(e.kind, "Event"))
        for e in night.events
    ]
    events += [
        Annotation(round(marker.time_s, 3), None, f"Marker: {printable(marker.text)}")
        for marker in night.markers
    ]
    return sorted(events, key=lambda event: event.onset_s)


def of_night(night: Night) -> list[Annotation]:
    return [*of_stages(night), *of_lights(night), *of_events(night)]
