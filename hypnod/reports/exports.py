"""A hypnogram in the formats that other tools open."""

import csv
import io
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import edfio
import numpy as np

from hypnod.errors import HypnodError
from hypnod.formats.scorings import signature
from hypnod.reports import rows
from hypnod.reports.hypnogram import Hypnogram, runs
from hypnod.sensors.intake import Marker
from hypnod.terms import EPOCH_S

_EPISODES = {"breathing_pause": "Breathing pause", "desaturation": "Desaturation"}
_WFDB_NOTE_BYTES = 255
_WFDB_SPARE_TYPE = (49, "h")


def as_csv(night: Hypnogram) -> bytes:
    """The columns of `hypnod score` as far as the night has them, the clock time and the events."""
    columns = ["onset_s", "duration_s", "stage", "start"]
    if night.results:
        columns = [*rows.FIRST_COLUMNS, "start", *rows.LATER_COLUMNS, "events"]
    events = defaultdict(list)
    for onset_s, duration_s, text in _events(night):
        lasting = f" for {duration_s:g} s" if duration_s else ""
        epoch = min(max(int(onset_s // EPOCH_S), 0), len(night.stages) - 1)
        events[epoch].append(f"{text} at {onset_s:.10g} s{lasting}")

    def row(number: int) -> list[str]:
        result = night.results.get(number)
        cells = (rows.cells_of(result) if result else rows.gap_cells(number)) | {
            "onset_s": f"{night.offset_s + number * EPOCH_S:.10g}",
            "stage": night.stages[number] or "",
            "start": night.iso_time(number * EPOCH_S) or "",
            "events": _never_a_formula("; ".join(events[number])),
        }
        return [cells[name] for name in columns]

    return _table(columns, map(row, range(len(night.stages))))


def marker_log(night: Hypnogram) -> bytes:
    """A row for each marker, with the stage of the epoch that holds it."""
    labels = night.labels

    def row(marker: Marker) -> list[object]:
        epoch = int(marker.time_s // EPOCH_S)
        clock = night.clock(marker.time_s)
        staged = [night.stages[epoch], labels[epoch]] if 0 <= epoch < len(labels) else ["", ""]
        texts = [_never_a_formula(_printable(text)) for text in (marker.text, marker.source)]
        time = clock and clock.isoformat(timespec="milliseconds")
        return [time, f"{marker.time_s:.3f}", epoch, *texts, *staged]

    columns = ["time", "onset_s", "epoch", "marker", "source", "stage", "label"]
    return _table(columns, map(row, night.markers))


def _table(columns: Sequence[str], lines: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *lines])
    return text.getvalue().encode()


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text).strip()


def _never_a_formula(text: str) -> str:
    """Also where a spreadsheet parts its cells at semicolons."""
    return re.sub(r"(^|; *)(?=[=+@-])", r"\1'", text)


def _events(night: Hypnogram) -> list[tuple[float, float | None, str]]:
    """Each one's onset, duration and text. A marker's prefix keeps it from reading as a stage."""
    events: list[tuple[float, float | None, str]] = [
        (round(e.start_s, 3), round(e.duration_s, 3), _EPISODES.get(e.kind, "Event"))
        for e in night.episodes
    ]
    events += [(round(m.time_s, 3), None, f"Marker: {_printable(m.text)}") for m in night.markers]
    return sorted(events, key=lambda event: event[0])


def _lights(night: Hypnogram) -> list[tuple[float, str]]:
    marks = (night.lights_off_s, "Lights off"), (night.lights_on_s, "Lights on")
    return [(max(night.offset_s + time_s, 0), text) for time_s, text in marks if time_s is not None]


def as_edf(night: Hypnogram) -> bytes:
    """EDF+ with annotations alone, in the standard texts. Its start is in local time."""
    annotations = [
        edfio.EdfAnnotation(
            night.offset_s + first * EPOCH_S, count * EPOCH_S, f"Sleep stage {stage or '?'}"
        )
        for first, count, stage in runs(night.stages)
    ]
    annotations += [edfio.EdfAnnotation(time_s, None, text) for time_s, text in _lights(night)]
    annotations += [edfio.EdfAnnotation(*event) for event in _events(night)]
    start = night.clock(-night.offset_s)
    # EDF's two-digit years run from 1985 to 2084.
    day = start.date() if start and night.dated and 1985 <= start.year <= 2084 else None
    edf = edfio.Edf(
        [],
        recording=edfio.Recording(
            startdate=day, equipment_code=signature(night.stages) if night.automatic else "X"
        ),
        starttime=start.time().replace(microsecond=0) if start else None,
        annotations=annotations,
    )
    content = io.BytesIO()
    edf.write(content)
    return content.getvalue()


def as_wfdb(night: Hypnogram) -> bytes:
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
    marks += _lights(night)
    for onset_s, duration_s, text in _events(night):
        note = f"{text} duration: {duration_s:g}" if duration_s else text
        marks.append(
            (onset_s, note.encode("ascii", "backslashreplace")[:_WFDB_NOTE_BYTES].decode())
        )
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
        custom_labels=[(*_WFDB_SPARE_TYPE, signature(night.stages))] if night.automatic else None,
    )
    with tempfile.TemporaryDirectory() as folder:
        wfdb.write_annotations(Path(folder, "night.st"), annotation)
        return Path(folder, "night.st").read_bytes()


FORMATS: Mapping[str, Callable[[Hypnogram], bytes]] = {
    ".edf": as_edf,
    ".st": as_wfdb,
    ".csv": as_csv,
}
