"""XDF, in which LabRecorder saves LSL streams. pyxdf reads the file and aligns the clocks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from hypnod.errors import HypnodError
from hypnod.formats.limits import MAX_CHANNELS, check_claim
from hypnod.formats.recordings.merged import MergedReader, PlacedReader
from hypnod.formats.recordings.reader import Channel
from hypnod.formats.recordings.sampling import (
    IntervalReader,
    SampledReader,
    Sampling,
    sampling_of,
)
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.labels import meaning_of, names_intervals

MAX_MB = 2000
"""pyxdf holds the whole file in memory."""
# A larger amplifier calls its stream EEG, whatever is plugged into it.
MOST_CHANNELS_BY_TYPE = 2


class XdfReader(MergedReader):
    format = "XDF"

    def __init__(self, path: Path) -> None:
        import pyxdf

        if path.stat().st_size > MAX_MB * 1e6:
            raise HypnodError(f"over the limit of {MAX_MB:,} MB for XDF")
        try:
            with path.open("rb") as file, _logged_errors() as errors:
                streams, header = pyxdf.load_xdf(file, dejitter_timestamps=False)
        except Exception as error:  # pyxdf raises whatever a damaged file leads it to.
            raise HypnodError(f"cannot be read as XDF ({error})") from error
        parts = [part for stream in streams if (part := _part(stream))]
        if not parts:
            raise HypnodError("holds no signals: no stream has regular samples or beat intervals")
        first_s = min(part.start_s for part in parts)
        for part in parts:
            part.start_s -= first_s
        super().__init__(parts)
        self.files = [path]
        self.start = _start(header)
        self._markers = [
            (float(stamp_s) - first_s, str(row[0]))
            for stream in streams
            if _text(stream["info"], "channel_format") == "string"
            for stamp_s, row in zip(stream["time_stamps"], stream["time_series"], strict=True)
            if row
        ]
        if errors or not all("footer" in stream for stream in streams):
            self.notes.append("cut short or damaged, and read as far as it can be")

    def annotations(self) -> Iterator[tuple[float, str]]:
        return iter(self._markers)


def _part(stream: Any) -> PlacedReader | None:
    """A stream of waveforms or of beat intervals, at its time on the recorder's clock."""
    info, rows, stamps_s = stream["info"], stream["time_series"], stream["time_stamps"]
    if _text(info, "channel_format") == "string" or len(stamps_s) < 2:
        return None
    name, count = _text(info, "name"), rows.shape[1]
    check_claim("channels", count, MAX_CHANNELS)
    if not np.isfinite(stamps_s).all():
        raise HypnodError(f"the stream {name} has time stamps that are no numbers")
    described = [*_children(info, "desc", "channels", "channel"), *[None] * count][:count]
    labels = [_text(each, "label") or (name if count == 1 else "") for each in described]
    if (rate_hz := float(_text(info, "nominal_srate"))) > 0:
        sampling = sampling_of(stamps_s, np.arange(len(stamps_s)), [rate_hz])
        own_type = _text(info, "type") if count <= MOST_CHANNELS_BY_TYPE else ""
        channels = [
            _channel(label or f"{name} {n}", each, own_type, sampling)
            for n, (label, each) in enumerate(zip(labels, described, strict=True), 1)
        ]
        return PlacedReader(name, SampledReader(rows, sampling, channels), float(stamps_s[0]))
    for intervals, label, each in zip(rows.T, labels, described, strict=True):
        named = names_intervals(f"{label} {_text(each, 'type')}")
        if named and (given := intervals > 0).any():
            beats = IntervalReader(intervals[given].astype(np.float64), stamps_s[given])
            return PlacedReader(name, beats, float(stamps_s[given][0]) - beats.first_interval_s)
    return None


def _channel(label: str, described: Any, stream_type: str, sampling: Sampling) -> Channel:
    stated_type = _text(described, "type") or stream_type
    unit = _text(described, "unit") or lsl_unit(label) or lsl_unit(stated_type)
    return Channel(label, unit, sampling.rate_hz, stated_type=stated_type)


def lsl_unit(label: str) -> str:
    """LSL's conventions have EEG in microvolts, so many streams state no unit for it."""
    meaning = meaning_of(label)
    kind = KINDS.get(meaning.kind or "")
    return "uV" if meaning.electrodes or (kind and kind.unit == "uV") else ""


def _start(header: Any) -> datetime | None:
    """When LabRecorder opened the file, which is within seconds of the first sample."""
    with suppress(ValueError):
        stated = _text((header or {}).get("info"), "datetime")
        return datetime.fromisoformat(stated).replace(tzinfo=None)
    return None


def _children(element: Any, *tags: str) -> list[Any]:
    """pyxdf gives an XML element as a dictionary of lists, or as its text if it has no children."""
    found = [element]
    for tag in tags:
        found = found[0].get(tag, []) if found and isinstance(found[0], dict) else []
    return found


def _text(element: Any, tag: str) -> str:
    return next((each.strip() for each in _children(element, tag) if isinstance(each, str)), "")


@contextmanager
def _logged_errors() -> Iterator[list[logging.LogRecord]]:
    """pyxdf logs damage and goes on. Its log is kept off the terminal, for a note in its place."""
    errors: list[logging.LogRecord] = []

    def keep(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record)
        return False

    logger = logging.getLogger("pyxdf.pyxdf")
    logger.addFilter(keep)
    try:
        yield errors
    finally:
        logger.removeFilter(keep)
