"""Recordings and stores of any length, made from one hour of real signals."""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import cache

import edfio
import numpy as np
from scipy.signal import resample_poly

from benchmarks.excerpts import NAMES, RATE_HZ, SECONDS, three_view_excerpts
from hypnod.formats import edf
from hypnod.messages import night_id
from hypnod.store.database import FILE_NAME

BED = "bed-1"
EPOCHS_AN_HOUR = 120
_UNITS = {"eeg": "uV", "ecg": "mV", "resp": "l"}
_FIRST_EVENING = datetime(2026, 1, 1, 23, tzinfo=UTC)
# Places in an EDF header. The signals' sample counts follow 216 bytes of other fields for each.
_DURATION_AT, _SIGNALS_AT, _BEFORE_COUNTS = 244, 256, 216


@cache
def _hour():
    excerpts = three_view_excerpts(3600 // SECONDS)
    joined = {view: np.concatenate([each[view] for each in excerpts]) for view in NAMES}
    return {view: np.resize(np.nan_to_num(rows), 3600 * RATE_HZ) for view, rows in joined.items()}


def _write_hour(path, views, rate_hz, record_s):
    """Returns the file's header and its data."""
    signals = []
    for view in views:
        samples = resample_poly(_hour()[view], rate_hz, RATE_HZ)
        limit = float(f"{3 * np.abs(samples).max():.1g}")
        named = {"label": NAMES[view], "physical_dimension": _UNITS[view]}
        signals.append(edfio.EdfSignal(samples, rate_hz, physical_range=(-limit, limit), **named))
    edfio.Edf(signals, data_record_duration=record_s).write(path)
    content, size = path.read_bytes(), edf.read_header(path).size
    return bytearray(content[:size]), content[size:]


def _set_field(header, at, value):
    header[at : at + 8] = b"%-8d" % value


@cache
def recording(folder, hours, views=tuple(NAMES), rate_hz=RATE_HZ):
    path = folder / f"{'-'.join(views)}-{rate_hz}hz-{hours}h.edf"
    header, data = _write_hour(path, views, rate_hz, record_s=1)
    _set_field(header, edf.COUNT_AT, hours * 3600)
    with path.open("wb") as file:
        file.writelines([header, *[data] * hours])
    return path


@cache
def one_record(folder, megabytes):
    """A file that holds all of its samples in a single data record."""
    path = folder / f"record-{megabytes}.edf"
    header, data = _write_hour(path, NAMES, RATE_HZ, record_s=3600)
    hours = round(megabytes * 1e6 / len(data))
    _set_field(header, _DURATION_AT, hours * 3600)
    for number in range(len(NAMES)):
        at = _SIGNALS_AT + _BEFORE_COUNTS * len(NAMES) + 8 * number
        _set_field(header, at, hours * 3600 * RATE_HZ)
    with path.open("wb") as file:
        file.write(header)
        for signal in np.frombuffer(data, np.uint8).reshape(len(NAMES), -1):
            file.writelines([signal] * hours)
    return path


@cache
def study(folder, nights):
    """A folder of nights of 8 h of EEG. Their scorings are made up, since only time is measured."""
    (inside := folder / f"study-{nights}").mkdir()
    cycle = ["W"] * 20 + ["N1"] * 10 + ["N2"] * 80 + ["N3"] * 40 + ["R"] * 42
    for number in range(nights):
        path = inside / f"person{number:02}.edf"
        # Each has an ending of its own, or it would be taken for a copy of the first.
        path.write_bytes(recording(folder, 8, ("eeg",), 100).read_bytes()[:-1] + bytes([number]))
        path.with_suffix(".txt").write_text("\n".join(cycle * 5))
    return inside


def store(replayed, folder, nights, hours):
    """A copy of a store with one hour in it, in which that hour is repeated to make nights.

    It needs only the tables that all formats of the store have. Returns the last night's id.
    """
    shutil.copytree(replayed, folder)
    with closing(sqlite3.connect(folder / FILE_NAME)) as database, database:
        database.row_factory = sqlite3.Row
        database.execute("PRAGMA foreign_keys = ON")
        (night,) = map(dict, database.execute("SELECT * FROM nights"))
        hour = [dict(row) for row in database.execute("SELECT * FROM epochs ORDER BY number")]
        assert len(hour) == EPOCHS_AN_HOUR
        database.execute("DELETE FROM nights")
        for day in range(nights):
            start = _FIRST_EVENING + timedelta(days=day)
            key, name = night["key"] + 1 + day, night_id(BED, start)
            times = {"start_s": start.timestamp(), "end_s": start.timestamp() + hours * 3600}
            _insert(database, "nights", [night | times | {"key": key, "id": name}])
            numbers = range(hours * EPOCHS_AN_HOUR)
            epochs = [hour[n % len(hour)] | {"night": key, "number": n} for n in numbers]
            _insert(database, "epochs", epochs)
            database.execute(
                "UPDATE epochs SET message = json_set(message, '$.night', :name, '$.epoch', number,"
                " '$.id', :name || '/' || number,"
                " '$.start', strftime('%Y-%m-%dT%H:%M:%SZ', :start_s + 30 * number, 'unixepoch'))"
                " WHERE night = :key",
                times | {"key": key, "name": name},
            )
    return name


def _insert(database, table, rows):
    names, places = ", ".join(rows[0]), ", ".join(f":{name}" for name in rows[0])
    database.executemany(f"INSERT INTO {table} ({names}) VALUES ({places})", rows)
