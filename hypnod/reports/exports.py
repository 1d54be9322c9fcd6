"""A night in the formats that other tools open. Each states the stages that the report counts."""

import io
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Final

import edfio
import numpy as np

from hypnod.errors import HypnodError
from hypnod.formats.edf import Annotation
from hypnod.formats.scorings import signature
from hypnod.formats.text import printable
from hypnod.reports import annotations, rows
from hypnod.reports.night import Night
from hypnod.reports.period import epoch_from
from hypnod.reports.spreadsheets import as_csv_bytes, never_a_formula
from hypnod.sensors.intake import Marker
from hypnod.terms import EPOCH_S

_WFDB_NOTE_BYTES: Final = 255
_WFDB_SPARE_TYPE: Final = (49, "h")


def as_csv(night: Night) -> bytes:
    """A row for each epoch, with its stage and any lights mark.

    A night that has hypnod's results also gets its events and the columns of `hypnod score`.
    """
    columns = ["onset_s", "duration_s", "stage", "start", "lights"]
    if night.results:
        columns = [*rows.FIRST_COLUMNS, "start", *rows.LATER_COLUMNS, "events"]
        columns += [*rows.RHYTHM_COLUMNS, "lights", "best_guess", "checked_by"]
    events = defaultdict(list)
    for event in annotations.of_events(night):
        lasting = f" for {event.duration_s:g} s" if event.duration_s else ""
        number = min(max(int(event.onset_s // EPOCH_S), 0), len(night.epochs) - 1)
        events[number].append(f"{event.text} at {event.onset_s:.10g} s{lasting}")
    lights, automatic = _lights_by_row(night), _is_automatic(night)

    def row(number: int) -> list[str]:
        result, epoch = night.results.get(number), night.epochs[number]
        cells = rows.cells_of(result) if result else rows.gap_cells(number)
        if epoch.stage != night.said[number] or not automatic:
            # The confidence is that of the stage in its row. A person's scoring has none.
            share = "asleep" if epoch.stage == "sleep" else f"p_{epoch.stage}"
            cells |= {"confidence": cells.get(share, "") * automatic, "reliable": "false"}
        cells |= {
            "onset_s": f"{night.offset_s + number * EPOCH_S:.10g}",
            "stage": epoch.stage or "",
            "label": epoch.label or "",
            "start": night.iso_time(number * EPOCH_S) or "",
            "events": never_a_formula("; ".join(events.get(number, ()))),
            "lights": lights.get(number, ""),
            "best_guess": night.said[number] or "",
            "checked_by": never_a_formula(printable(epoch.checked_by or "")),
        }
        return [cells[name] for name in columns]

    return as_csv_bytes(columns, map(row, range(len(night.epochs))))


def _lights_by_row(night: Night) -> dict[int, str]:
    """Each mark stands in the first row after it, so that a reader takes the same period."""
    cells: dict[int, str] = {}
    last = len(night.epochs) - 1
    for mark in annotations.of_lights(night):
        text = f"{mark.text} at {mark.onset_s:.10g} s"
        number = max(epoch_from(mark.onset_s - night.offset_s), 0)
        cells.setdefault(min(number, last), text if number <= last else f"After this epoch: {text}")
    return cells


def marker_log(night: Night) -> bytes:
    """A row for each marker, with the stage of the epoch that holds it."""

    def row(marker: Marker) -> list[object]:
        number = int(marker.time_s // EPOCH_S)
        clock = night.clock(marker.time_s)
        epoch = night.epochs[number] if 0 <= number < len(night.epochs) else None
        staged = [epoch.stage, epoch.label] if epoch else ["", ""]
        texts = [never_a_formula(printable(text)) for text in (marker.text, marker.source)]
        time = clock and clock.isoformat(timespec="milliseconds")
        return [time, f"{marker.time_s:.3f}", number, *texts, *staged]

    columns = ["time", "onset_s", "epoch", "marker", "source", "stage", "label"]
    return as_csv_bytes(columns, map(row, night.markers))


def _is_automatic(night: Night) -> bool:
    """An export is signed as a program's unless a person gave every stage in it."""
    return any(epoch.stage and epoch.basis != "person" for epoch in night.epochs)


def _signature(night: Night) -> str:
    return signature([None if stage == "sleep" else stage for stage in night.stages])


def as_edf(night: Night) -> bytes:
    """EDF+ with annotations alone. Its start is in local time."""
    start = night.clock(-night.offset_s)
    # EDF's two-digit years run from 1985 to 2084.
    day = start.date() if start and night.dated and 1985 <= start.year <= 2084 else None
    equipment = _signature(night) if _is_automatic(night) else "X"
    edf = edfio.Edf(
        [],
        recording=edfio.Recording(startdate=day, equipment_code=equipment),
        starttime=start.time().replace(microsecond=0) if start else None,
        annotations=[
            edfio.EdfAnnotation(mark.onset_s, mark.duration_s, mark.text)
            for mark in annotations.of_night(night)
        ],
    )
    content = io.BytesIO()
    edf.write(content)
    return content.getvalue()


def as_luna(night: Night) -> bytes:
    """Luna's `.annot`: a class, a start and a stop in seconds. Luna counts each epoch's stage."""
    marks = [
        Annotation(night.offset_s + number * EPOCH_S, EPOCH_S, stage or "?")
        for number, stage in enumerate(night.stages)
    ]
    lines = [f"# {_signature(night)}"] * _is_automatic(night)
    lines.append("class\tinstance\tchannel\tstart\tstop\tmeta")
    for mark in [*marks, *annotations.of_lights(night), *annotations.of_events(night)]:
        name, _, detail = mark.text.partition(": ")
        name = name if len(name) <= 2 else name.lower().replace(" ", "_")
        instance = re.sub(r"[^\w.-]+", "_", detail) or "."
        start_s, stop_s = max(mark.onset_s, 0), max(mark.onset_s + (mark.duration_s or 0), 0)
        lines.append(f"{name}\t{instance}\t.\t{start_s:.3f}\t{stop_s:.3f}\t.")
    return "\n".join([*lines, ""]).encode()


def as_wfdb(night: Night) -> bytes:
    """One note for each staged epoch, as in the MIT-BIH Polysomnographic Database."""
    import wfdb

    rate_hz = night.rate_hz or 250
    marks = [
        (night.offset_s + number * EPOCH_S, stage.removeprefix("N"))
        for number, stage in enumerate(night.stages)
        if stage
    ]
    if not marks or marks[0][0] < 0:
        raise HypnodError("a WFDB annotation file needs a stage, and none before the first sample")
    for mark in [*annotations.of_lights(night), *annotations.of_events(night)]:
        note = f"{mark.text} duration: {mark.duration_s:g}" if mark.duration_s else mark.text
        in_ascii = note.encode("ascii", "backslashreplace")[:_WFDB_NOTE_BYTES].decode()
        marks.append((mark.onset_s, in_ascii))
    marks.sort()
    annotation = wfdb.Annotation(
        "night",
        "st",
        # Readers take a note at sample 0 that begins with a digit for a definition, and hide it.
        sample_indices=np.array([max(round(time_s * rate_hz), 1) for time_s, _ in marks]),
        symbols=['"'] * len(marks),
        notes=[text for _, text in marks],
        fs=rate_hz,
        # The signature describes an annotation type that is never used, so no reader lists it.
        custom_labels=[(*_WFDB_SPARE_TYPE, _signature(night))] if _is_automatic(night) else None,
    )
    with tempfile.TemporaryDirectory() as folder:
        wfdb.write_annotations(Path(folder, "night.st"), annotation)
        return Path(folder, "night.st").read_bytes()


FORMATS: Final[Mapping[str, Callable[[Night], bytes]]] = {
    ".edf": as_edf,
    ".st": as_wfdb,
    ".csv": as_csv,
    ".annot": as_luna,
}
