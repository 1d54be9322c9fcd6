"""Whether a table holds signals, and in which columns. `devices.py` has the known devices."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hypnod.formats.tables.cells import DAY_S, mostly, number, seconds, with_seconds
from hypnod.formats.tables.head import Head, SignalColumn
from hypnod.sensors.labels import meaning_of, names_intervals

# The stages of a scoring are at least a second apart, and an oximeter's readings at most ten.
_FASTER_THAN_STAGES_S = 0.5
_SLOWEST_SIGNAL_S = 10
_SHORTEST_INTERVAL_S = 0.25
_LONGEST_INTERVAL_S = 2.5
_FEWEST_BARE_ROWS = 10
_FEWEST_SAMPLES = 100
_MOST_CODE = 20
_TIME = re.compile(r"time|stamp|zeit|heure|temps|tiempo|elapsed|^(t|ts|date|unix|onset|clock)$")
_STAGE = re.compile(r"stag|stad|hypno")
_RATE = re.compile(
    r"(?i)(?:sampl\w*[ _]?(?:rate|freq\w*)|\b(?:fs|srate|sfreq))[^\d\n]{1,12}(\d+(?:\.\d+)?)"
)


@dataclass(frozen=True)
class TableSignal:
    column: SignalColumn
    label: str
    unit: str = ""


@dataclass
class TableLayout:
    """What to read from a table: either samples of `signals`, or beat `intervals`."""

    format: str
    signals: Sequence[TableSignal] = ()
    intervals: SignalColumn | None = None
    times: list[SignalColumn] = field(default_factory=list)
    """The columns that tell each row's time."""
    rates_hz: Sequence[float] = ()
    """The rates at which the device samples, lowest first, if they are known."""
    counter: SignalColumn | None = None
    """The device's own count of its samples, which wraps around."""
    if_slow: str = ""
    """What to tell a user whose table has far fewer rows than the device has samples."""
    is_side_table: bool = False
    """Whether it may only accompany a recording, as a monitor's readings do. Such a table is read
    if a user names it, but is not one of a folder's recordings."""


def time_columns(head: Head) -> list[SignalColumn]:
    named = [
        column
        for column in head.columns
        if column.is_clock
        or is_unix_time(column)
        or (_TIME.search(column.name) and len(column.numbers) and _is_ordered(column))
    ]
    first = head.columns[0]
    # Under an unknown heading, whole numbers that rise may as well count samples.
    could_be_times = not first.name or (np.any(first.numbers % 1) and not _names_waveform(first))
    bare = could_be_times and first.rises and not first.counts_rows and len(head.columns) > 1
    return named or ([first] if bare else [])


def is_unix_time(column: SignalColumn) -> bool:
    return bool(unix_unit_s(column)) and (not column.name or bool(_TIME.search(column.name)))


def unix_unit_s(column: SignalColumn) -> float | None:
    """The unit that puts the column's numbers between the years 2001 and 2096, if one does."""
    first = float(np.median(column.numbers[:3])) if len(column.numbers) else 0
    return next((unit_s for unit_s in (1, 1e-3, 1e-6, 1e-9) if 1e9 < first * unit_s < 4e9), None)


def is_spreadsheet_time(column: SignalColumn) -> bool:
    """Whether its numbers count days since 1900. As seconds they would be too close together."""
    days = column.numbers
    is_a_day = len(days) > 1 and 20_000 < days[0] < 80_000
    return bool(is_a_day and np.ptp(days) / len(days) < 8 / DAY_S)


def stated_rates_hz(head: Head) -> list[float]:
    found = _RATE.search(head.title)
    return [rate_hz] if found and (rate_hz := number(found[1])) else []


def beat_intervals(head: Head) -> TableLayout | None:
    """A column of intervals between beats, known by its heading or else by its values."""
    times = time_columns(head)
    others = [c for c in head.columns if c.cells and not (c in times or c.counts_rows or c.is_date)]
    if any(_STAGE.match(column.name) for column in others) or any(map(_names_waveform, others)):
        return None
    step_s = _step_s(head, times)
    found = [column for column in others if names_intervals(column.label)]
    longest_s: float = _SLOWEST_SIGNAL_S
    # PhysioNet's tools add a letter for each beat's type, which is N for most.
    others = [column for column in others if not mostly(cell == "N" for cell in column.cells)]
    if not found and len(others) == 1 and head.rows >= _FEWEST_BARE_ROWS:
        found = [c for c in others if not (_are_codes(c) or c.role == "duration")]
        longest_s = _LONGEST_INTERVAL_S
    column = next((column for column in found if _are_intervals(column)), None)
    # Times without a unit may be in milliseconds.
    steps_s = (step_s, step_s / 1000) if step_s else (1,)
    if column is None or not any(_SHORTEST_INTERVAL_S < step < longest_s for step in steps_s):
        return None
    return TableLayout("a list of beat intervals", intervals=column, times=times)


def any_signals(head: Head) -> TableLayout | None:
    """Any other table that cannot be a scoring: its rows are too close, or it has no stages."""
    times = time_columns(head)
    others = [c for c in head.columns if not (c in times or c.counts_rows or c.is_date)]
    numeric = [column for column in others if len(column.numbers)]
    labelled = [column for column in numeric if meaning_of(column.label).kind]
    varied = [c for c in numeric if len({*c.numbers}) > _MOST_CODE / 2 and not c.rises]
    has_text = any(column.is_text for column in others)
    rates_hz = stated_rates_hz(head)
    step_s = _step_s(head, times) if times else 1 / rates_hz[0] if rates_hz else None
    is_fast = step_s is not None and step_s < _FASTER_THAN_STAGES_S
    if is_fast:
        is_signal = bool(labelled or varied) and not (has_text and head.rows < _FEWEST_SAMPLES)
    elif any(column.role == "stage" for column in others):
        is_signal = False
    elif not all(map(_are_codes, labelled)):
        is_signal = step_s is None or step_s <= _SLOWEST_SIGNAL_S or not has_text
    else:
        # What is left could be a scoring if a column could be its stages or their probabilities.
        coded = any(np.ptp(c.numbers) and not (c in varied or c.rises) for c in numeric)
        signed = any(column.numbers.min() < 0 or column.numbers.max() > 1 for column in varied)
        is_signal = signed and not (coded or has_text) and head.rows >= _FEWEST_SAMPLES
    if not is_signal:
        return None
    signals = [TableSignal(column, column.label, column.unit) for column in numeric]
    is_side_table = not (labelled and is_fast)
    return TableLayout(
        "a table of signals", signals, times=times, rates_hz=rates_hz, is_side_table=is_side_table
    )


def _step_s(head: Head, times: list[SignalColumn]) -> float | None:
    """The usual time from one row to the next, roughly. A time without a unit is in seconds."""
    if not times:
        return None
    column = times[0]
    if column.is_clock:
        values = [seconds(with_seconds(cell)) or 0 for cell in column.cells]
    else:
        unit_s = DAY_S if is_spreadsheet_time(column) else unix_unit_s(column) or column.unit_s
        values = (column.numbers * unit_s).tolist()
    # Rows come in bursts, and there may be a gap, so this is the median over tenths of the rows.
    stride = max(head.rows // 10, 1)
    return float(np.median(np.abs(np.diff(values[::stride])))) / stride if values[stride:] else None


def _is_ordered(column: SignalColumn) -> bool:
    steps = np.diff(column.numbers)
    return column.rises or bool(np.all(steps <= 0) and np.any(steps))


def _names_waveform(column: SignalColumn) -> bool:
    return meaning_of(column.label).kind not in (None, "spo2")


def _are_codes(column: SignalColumn) -> bool:
    """Whether its numbers could stand for stages. 99 is a usual code for an unscored epoch."""
    values = column.numbers[column.numbers != 99]
    return not np.any(values % 1) and bool(np.all(np.abs(values) <= _MOST_CODE))


def _are_intervals(column: SignalColumn) -> bool:
    """Whether nearly all values are as long as a heartbeat, in seconds or in milliseconds."""
    values = column.numbers[column.numbers > 0]
    in_seconds = values / 1000 if len(values) and np.median(values) > 10 else values
    fit = (in_seconds > _SHORTEST_INTERVAL_S) & (in_seconds < _LONGEST_INTERVAL_S)
    return bool(fit.sum() > 0.8 * len(fit))
