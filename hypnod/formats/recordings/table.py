"""A text table of time stamps and signals, or of the intervals between beats.

`formats/tables` finds the columns and reads the rows. The table is parsed once, when it is opened.
Its samples are kept in a temporary file without a name, so that a night need not fit in memory.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from hypnod.errors import HypnodError
from hypnod.formats.recordings.reader import Channel, Reader
from hypnod.formats.recordings.sampling import (
    Counts,
    IntervalReader,
    SampledReader,
    Sampling,
    sampling_of,
)
from hypnod.formats.starts import NO_DATE
from hypnod.formats.tables.body import read_rows
from hypnod.formats.tables.devices import recognise
from hypnod.formats.tables.head import HEAD_CHARACTERS, Head, SignalColumn
from hypnod.formats.tables.layout import TableLayout
from hypnod.formats.tables.stamps import StampColumn, Times
from hypnod.formats.text import open_text
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.labels import meaning_of
from hypnod.sensors.signals import Floats, Samples

MAX_MB = 8000
MAX_INTERVALS_MB = 32
MAX_ROWS = 32_000_000
_MOST_DAMAGED = 0.05


@dataclass
class _Contents:
    samples: Samples
    """A row for each line that has values, and a column for each signal or for the intervals."""
    counter: Floats | None
    times: Times | None
    notes: list[str]


def table_in(path: Path) -> tuple[Head, TableLayout] | None:
    with open_text(path) as file:
        return recognise(file.read(HEAD_CHARACTERS))


def open_table(path: Path, head: Head, layout: TableLayout) -> Reader:
    limit_mb = MAX_INTERVALS_MB if layout.intervals else MAX_MB
    if path.stat().st_size > limit_mb * 1e6:
        raise HypnodError(f"over the limit of {limit_mb:,} MB for {layout.format}")
    if not (layout.intervals or layout.times or len(layout.rates_hz) == 1):
        raise HypnodError(
            "is a table of signals without time stamps; add a column 'time (s)', or a line such as"
            " 'Sample rate = 250 Hz' above its headings"
        )
    contents = _read(path, head, layout)
    times = contents.times
    reader: Reader
    if layout.intervals:
        reader = _beats(contents, layout)
        # A row is stamped at the end of its interval.
        shift_s = -reader.first_interval_s
    else:
        sampling = _sampling(contents, layout)
        channels = [Channel(each.label, each.unit, sampling.rate_hz) for each in layout.signals]
        reader, shift_s = SampledReader(contents.samples, sampling, channels), sampling.late_s
    reader.format, reader.files = layout.format, [path]
    reader.start = _shifted(times.start, shift_s) if times and times.start else None
    reader.notes += [*(times.notes if times else ()), *contents.notes]
    return reader


def _shifted(start: datetime, shift_s: float) -> datetime:
    shifted = start + timedelta(seconds=shift_s)
    if start.date() != NO_DATE:
        return shifted
    # Stamps that count from 0:00:00 are no clock, and must not become one.
    return max(shifted, datetime.combine(NO_DATE, datetime.min.time()))


def _beats(contents: _Contents, layout: TableLayout) -> IntervalReader:
    intervals = np.array(contents.samples[:, 0], np.float64)
    # Straps write 0 where they have no beat.
    given = intervals > 0
    stamps_s = contents.times.seconds[given] if contents.times else None
    # Times that state no unit are in that of the intervals, or in seconds.
    if (
        stamps_s is not None
        and _has_no_unit(layout.times[0])
        and np.median(np.diff(stamps_s)) > 100
    ):
        stamps_s = stamps_s / 1000
    return IntervalReader(intervals[given], stamps_s)


def _sampling(contents: _Contents, layout: TableLayout) -> Sampling:
    counted = _count(contents.counter, len(contents.samples))
    if contents.times is None:
        return Sampling(layout.rates_hz[0], counted)
    kinds = [KINDS[kind] for each in layout.signals if (kind := meaning_of(each.label).kind)]
    least_hz = min((kind.min_rate_hz for kind in kinds), default=0)
    stamps_s = contents.times.seconds
    if _has_no_unit(column := layout.times[0]) and len(stamps_s) < least_hz * stamps_s[-1] / 2:
        if len(layout.rates_hz) == 1:
            return Sampling(layout.rates_hz[0], counted)
        if not np.any(column.numbers % 1):
            raise HypnodError(
                "is a table of signals whose times are too far apart to be seconds; give their"
                " unit in the heading, as in 'time (ms)'"
            )
    sampling = sampling_of(stamps_s, counted, layout.rates_hz)
    if layout.if_slow and sampling.rate_hz < least_hz:
        raise HypnodError(f"has {sampling.rate_hz:.2g} rows a second, {layout.if_slow}")
    if len(layout.rates_hz) == 1 and abs(sampling.rate_hz / layout.rates_hz[0] - 1) > 0.01:
        contents.notes.append(
            f"it states a rate of {layout.rates_hz[0]:g} Hz, and is read at the"
            f" {sampling.rate_hz:g} Hz that its time stamps show"
        )
    return sampling


def _has_no_unit(column: SignalColumn) -> bool:
    return not (column.has_unit or column.is_clock) and column.numbers[0] < 1e9


def _count(counter: Floats | None, rows: int) -> Counts:
    """Each row's number, with those skipped that a device's counter shows to be missing."""
    if counter is not None and rows > 1 and np.isfinite(counter).all():
        steps = np.diff(counter)
        usual = np.median(steps)
        if usual >= 1 and np.mean(steps == usual) > 0.8:
            steps %= np.ptp(counter) + usual
            return np.cumsum(np.r_[0, np.maximum(steps // usual, 1)], dtype=np.int64)
    return np.arange(rows)


def _stamp_columns(head: Head, layout: TableLayout) -> list[StampColumn]:
    """The column that places the rows. Another follows if only that one tells the time of day."""
    columns = {StampColumn(column, head): len({*column.cells}) for column in layout.times}
    if not columns:
        return []
    finest = max(columns, key=columns.__getitem__)
    clocks = [column for column in columns if column.has_clock]
    clock = max(clocks, key=columns.__getitem__, default=finest)
    return [clock] if 2 * columns[clock] > columns[finest] else [finest, clock]


def _read(path: Path, head: Head, layout: TableLayout) -> _Contents:
    values = [layout.intervals] if layout.intervals else [each.column for each in layout.signals]
    stamps = _stamp_columns(head, layout)
    counters = [layout.counter] if layout.counter else []
    wanted = [*values, *counters, *(column for each in stamps for column in each.columns)]
    # A beat's time is a sum of thousands of intervals, so these need double precision.
    dtype = np.float64 if layout.intervals else np.float32
    parts, damaged, count = [], [], 0
    with TemporaryFile() as file:
        for rows in read_rows(path, head, [*dict.fromkeys(wanted)]):
            with np.errstate(over="ignore"):
                samples = np.column_stack([rows.numbers(column) for column in values]).astype(dtype)
            samples[np.isinf(samples)] = np.nan
            others = [*(each.read(rows) for each in stamps), *map(rows.numbers, counters)]
            # Events, comments and footers have lines of their own, without values.
            kept = np.isfinite(samples).any(axis=1)
            if stamps:
                kept &= np.isfinite(others[0]) | ~(rows.damaged | rows.has_text(stamps[0].columns))
            elif layout.intervals:
                # Without stamps, a missing interval makes every later beat early.
                rows.damaged |= rows.says_missing(layout.intervals)
            if not rows.is_ended and np.isnan(samples[-1]).any():
                rows.damaged[-1] |= kept[-1] or bool(stamps and np.isfinite(others[0][-1]))
            damaged += rows.lines[rows.damaged].tolist()
            samples[kept].tofile(file)
            parts.append(np.array([rows.lines, *others])[:, kept])
            if (count := count + int(kept.sum())) > MAX_ROWS:
                raise HypnodError(f"over the limit of {MAX_ROWS:,} rows for {layout.format}")
        if len(damaged) > max(2, _MOST_DAMAGED * count):
            raise HypnodError(
                f"{len(damaged):,} lines cannot be read; the first is line {damaged[0]}"
            )
        if count < 2:
            raise HypnodError(
                f"holds no signals: it is {layout.format} with under two rows of values"
            )
        file.flush()
        stored = np.memmap(file, dtype, "r", shape=(count, len(values)))
    lines, *others = np.concatenate(parts, axis=1)
    notes = _damage_notes(damaged, lines[-1])
    # Some programs list the newest row first.
    order = -1 if stamps and np.nansum(np.sign(np.diff(others[0]))) < 0 else 1
    every = [_times(each, others[n][::order], lines[::order]) for n, each in enumerate(stamps)]
    if len(every) > 1:
        every[0].start = every[1].start
    counter = others[-1][::order] if counters else None
    return _Contents(stored[::order], counter, every[0] if every else None, notes)


def _times(column: StampColumn, values: Floats, lines: Floats) -> Times:
    """Some programs stamp only the first row of each packet, so a row without one has the last."""
    known = np.isfinite(values)
    if not known.any():
        raise HypnodError("has no time stamp in any row with values")
    return column.times(values[known][np.maximum(known.cumsum() - 1, 0)], lines)


def _damage_notes(damaged: list[int], last_line: float) -> list[str]:
    notes = []
    if damaged and damaged[-1] >= last_line:
        notes.append("its last line is cut short, and it is read as far as it goes")
    if inside := [line for line in damaged if line < last_line]:
        more = f", and {len(inside) - 1} more," if len(inside) > 1 else ""
        notes.append(f"line {inside[0]}{more} could not be read in full; its values are missing")
    return notes
