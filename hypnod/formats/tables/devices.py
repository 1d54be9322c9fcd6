"""The tables that devices and their programs write. Each function knows one, or returns None."""

import re
from dataclasses import replace

from hypnod.formats.tables.head import Head, head_of
from hypnod.formats.tables.layout import (
    TableLayout,
    TableSignal,
    any_signals,
    beat_intervals,
    is_unix_time,
    stated_rates_hz,
    time_columns,
)
from hypnod.sensors.labels import meaning_of

# The Muse of 2014 sampled at 220 Hz, or at 500 Hz for research. Later ones sample at 256 Hz.
_MUSE_RATES_HZ = (220, 256, 500)
_MUSE_ELECTRODES = ("TP9", "AF7", "AF8", "TP10")


def mind_monitor(head: Head) -> TableLayout | None:
    raw = [column for column in head.columns if re.match(r"(?i)raw[ _]", column.label)]
    if not any(column.label[4:].upper() in _MUSE_ELECTRODES for column in raw):
        return None
    return TableLayout(
        "Mind Monitor CSV",
        [TableSignal(column, column.label[4:].upper(), "uV") for column in raw],
        times=time_columns(head),
        rates_hz=_MUSE_RATES_HZ,
        if_slow="too few for an EEG; set Mind Monitor's Recording Interval to Constant",
    )


def muse_lsl(head: Head) -> TableLayout | None:
    columns = {column.label.upper(): column for column in head.columns}
    if not columns.keys() >= {"TIMESTAMPS", *_MUSE_ELECTRODES}:
        return None
    signals = [
        TableSignal(columns[name], name, columns[name].unit or "uV") for name in _MUSE_ELECTRODES
    ]
    return TableLayout("muse-lsl CSV", signals, times=time_columns(head), rates_hz=_MUSE_RATES_HZ)


def openbci(head: Head) -> TableLayout | None:
    """A sample counter, and then the inputs in µV. Older versions write no headings."""
    counter, *rest = head.columns
    inputs = [column for column in rest if column.name == "exgchannel"]
    if not inputs and re.search(r"(?i)openbci raw", head.title):
        stated = re.search(r"(?i)number of channels\W+(\d{1,3})", head.title)
        count = int(stated[1]) if stated else next((n for n in (16, 8) if n <= len(rest)), 4)
        inputs = rest[:count]
    if not inputs:
        return None
    return TableLayout(
        "OpenBCI GUI text",
        [TableSignal(c, c.label or f"EXG Channel {n}", "uV") for n, c in enumerate(inputs)],
        times=[column for column in time_columns(head) if column is not counter],
        rates_hz=stated_rates_hz(head),
        counter=None if counter in inputs else counter,
    )


def polar_sensor_logger(head: Head) -> TableLayout | None:
    """Its files are usual tables, except that the pulse waves are only numbered."""
    if not any(column.name.startswith("phone") for column in head.columns):
        return None
    if layout := beat_intervals(head):
        return replace(layout, format="Polar RR text")
    if not (layout := any_signals(head)):
        return None
    signals = [
        replace(each, label=f"PPG {each.label}") if each.column.name == "channel" else each
        for each in layout.signals
    ]
    is_side_table = not any(meaning_of(each.label).kind for each in signals)
    name = "Polar Sensor Logger text"
    return replace(layout, format=name, signals=signals, is_side_table=is_side_table)


def oximeter(head: Head) -> TableLayout | None:
    """Wellue, Viatom, EMAY and others write SpO2 in percent, the pulse rate and some flags."""
    names = {column.name for column in head.columns}
    layout = any_signals(head)
    if not (layout and names & {"oxygenlevel", "spo"} and names & {"pulserate", "pr", "pulse"}):
        return None
    signals = [
        replace(each, label="SpO2", unit="%") if each.column.name == "oxygenlevel" else each
        for each in layout.signals
        if not each.column.name.endswith("reminder")
    ]
    # A bedside monitor's readings have the same headings, but count their time from 0.
    has_clock = any(column.is_clock or is_unix_time(column) for column in layout.times)
    name = "an oximeter's table of signals"
    return replace(layout, format=name, signals=signals, is_side_table=not has_clock)


LAYOUTS = (
    mind_monitor,
    muse_lsl,
    openbci,
    polar_sensor_logger,
    oximeter,
    beat_intervals,
    any_signals,
)


def recognise(text: str) -> tuple[Head, TableLayout] | None:
    """The table of signals with which a text begins, if it is one."""
    head = head_of(text)
    layout = head and next(filter(None, (layout_of(head) for layout_of in LAYOUTS)), None)
    return (head, layout) if head and layout else None
