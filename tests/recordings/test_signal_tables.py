"""Tables of time stamps and signals, as devices write them and as users save them again."""

from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hypnod.errors import HypnodError
from hypnod.formats.folders import is_recording
from hypnod.formats.recordings import open_recording, read_header, table
from hypnod.formats.scorings import read_scoring
from hypnod.formats.tables import body
from tests.support.recordings import signals_of, wave

START = datetime(2024, 3, 14, 23, 59, 55)
UNIX_S = 1_710_460_795
"""The same time, in UTC."""
ECG = wave(10, 130).round(1)
RR_MS = np.random.default_rng(0).integers(850, 1150, 200)
ENDS_S = RR_MS.cumsum() / 1000


@pytest.fixture(autouse=True)
def small_reads(monkeypatch):
    monkeypatch.setattr(body, "READ_CHARACTERS", 20_000)


@pytest.fixture
def write(tmp_path):
    def write(*lines, name="a.csv", encoding="utf-8", end="\n"):
        (tmp_path / name).write_text("\n".join(lines) + end, encoding)
        return tmp_path / name

    return write


def at(seconds, form="%F %T.%f", start=START):
    return f"{start + timedelta(seconds=float(seconds)):{form}}"


def ecg_rows(row):
    return [row(n / 130, value) for n, value in enumerate(ECG)]


def assert_is_the_ecg(recording, start=START):
    assert [(sensor.kind, sensor.rate_hz) for sensor in recording.sensors] == [("ecg", 130)]
    (samples,) = signals_of(recording).values()
    np.testing.assert_allclose(samples * 1000, ECG, atol=1e-4)
    assert recording.start == start or abs(recording.start - start) < timedelta(seconds=0.01)


def beats_of(recording):
    return np.concatenate([block.start_s + block.samples for block in recording.blocks()])


SPELLINGS = {
    "commas": ("time,ECG (uV)", lambda s, x: f"{at(s)},{x}"),
    "quotes": ('"Time","ECG [µV]"', lambda s, x: f'"{at(s)}","{x}"'),
    "decimal commas": ("Zeit;EKG_uV", lambda s, x: f"{at(s)};{x}".replace(".", ",")),
    "quoted commas": ("time,ECG (uV)", lambda s, x: at(s) + f',"{x}"'.replace(".", ",")),
    "spaces": ("time  ECG (uV)", lambda s, x: f"{at(s)}  {x}"),
    "day first": ("time\tECG (uV)", lambda s, x: f"{at(s, '%d/%m/%Y %T.%f')}\t{x}"),
    "date apart": ("Date,Time,ECG (uV)", lambda s, x: f"{at(s, '%m/%d/%Y,%I:%M:%S.%f %p')},{x}"),
    "time last": ("ECG (uV),time", lambda s, x: f"{x},{at(s, '%FT%T.%f+05:30')}"),
    "whole seconds": ("time,ECG (uV)", lambda s, x: f"{at(s, '%F %T')},{x}"),
    "title and units": ("Strap 7\n\ntime,ECG\n,uV", lambda s, x: f"{at(s)},{x}"),
    "no units": ("time,ECG (uV)\n-,-", lambda s, x: f"{at(s)},{x} uV"),
    "empty rows": ("time,ECG (uV),", lambda s, x: f"{at(s)},{x},\n,,"),
    "row numbers": (",time,ECG (uV)", lambda s, x: f"{round(s * 130)},{at(s)},{x}"),
    "Polar": (
        "Phone timestamp;sensor timestamp [ns];timestamp [ms];ecg [uV]",
        lambda s, x: f"{at(s, '%FT%T.%f')};{round(6e17) + round(s * 1e9)};{s * 1000:.3f};{x}",
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_spelling_of_a_table_makes_no_difference(write, spelling):
    headings, row = SPELLINGS[spelling]
    recording = open_recording(write(headings, *ecg_rows(row)))
    assert_is_the_ecg(recording)
    assert recording.notes == ()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["a.txt", "a.edf"])
def test_nor_does_its_encoding_or_its_name(write, encoding, name):
    headings, row = SPELLINGS["quotes"]
    assert_is_the_ecg(open_recording(write(headings, *ecg_rows(row), name=name, encoding=encoding)))


@pytest.mark.parametrize(
    ("heading", "stamp", "start"),
    [
        ("timestamp", lambda s: f"{UNIX_S + s:.3f}", START + timedelta(hours=1)),
        ("ts", lambda s: round((UNIX_S + s) * 1e6), START + timedelta(hours=1)),
        ("time", lambda s: at(s, "%FT%T.%fZ"), START + timedelta(hours=1)),
        ("time", lambda s: f"{45365 + (86395 + s) / 86400:.10f}", START),
        ("time", lambda s: at(s, "%T.%f"), START.replace(1985, 1, 1)),
        ("time", lambda s: at(s, "%M:%S.%f")[:7], None),
        ("time (ms)", lambda s: round(s * 1000), None),
        ("t", lambda s: f"{s + 45000:.4f}", None),
    ],
)
def test_stamps_of_each_kind(write, in_berlin, heading, stamp, start):
    path = write(f"{heading},ECG (uV)", *ecg_rows(lambda s, x: f"{stamp(s)},{x}"))
    assert_is_the_ecg(open_recording(path), start)


def test_rows_may_be_newest_first_or_have_a_stated_rate_in_place_of_stamps(write):
    headings, row = SPELLINGS["commas"]
    assert_is_the_ecg(open_recording(write(headings, *reversed(ecg_rows(row)))))
    stated = write("# Sampling rate: 130 Hz", "ECG (uV)", *map(str, ECG))
    assert_is_the_ecg(open_recording(stated), start=None)


@pytest.mark.parametrize("spelling", ["commas", "quotes"])
@pytest.mark.parametrize("kept", [3, 15, 24, 27])
def test_a_last_line_that_is_cut_short_is_noted(write, spelling, kept):
    headings, row = SPELLINGS[spelling]
    recording = open_recording(write(headings, *ecg_rows(row), row(10, 5)[:kept], end=""))
    assert_is_the_ecg(recording)
    assert "cut short" in recording.notes[0]


@pytest.mark.parametrize("damaged", ["1.2.x", "1e300710459005000"])
def test_a_blank_or_damaged_cell_is_a_missing_sample(write, damaged):
    headings, row = SPELLINGS["commas"]
    rows = ecg_rows(row)
    rows[500], rows[900] = row(500 / 130, ""), row(900 / 130, damaged)
    recording = open_recording(write(headings, *rows))
    samples = signals_of(recording)["ECG"]
    assert (len(samples), np.flatnonzero(np.isnan(samples)).tolist()) == (1300, [500, 900])
    assert "line 902 could not be read" in recording.notes[-1]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["C3,C4", *(f"{x},{-x}" for x in ECG)], "table of signals without time stamps"),
        (
            ["time,EEG", *ecg_rows(lambda s, x: f"{at(s)},{x}{'-' * int(x < -20)}")],
            "cannot be read",
        ),
        ([*map(str, ECG)], "table of signals without time stamps"),
        (["time,EEG", *(f"{4 * n},{x}" for n, x in enumerate(ECG))], r"as in 'time \(ms\)'"),
        (
            ["time,EEG", *ecg_rows(lambda s, x: f"{at(s - 900 * (s > 5))},{x}")],
            "line 653: the time",
        ),
    ],
)
def test_a_table_that_cannot_be_placed_names_the_cause(write, lines, message):
    with pytest.raises(HypnodError, match=message):
        open_recording(write(*lines))


def test_a_table_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 1000)
    headings, row = SPELLINGS["commas"]
    with pytest.raises(HypnodError, match="over the limit of 1,000 rows"):
        open_recording(write(headings, *ecg_rows(row)))


def packets(lost, jitter_s, rate_hz=256):
    """Mind Monitor's rows for 40 s in packets of 12. Each sample's value is its number."""
    delays_s = np.random.default_rng(0).uniform(0, jitter_s, 900)
    return ["TimeStamp,RAW_TP9,RAW_AF7,RAW_AF8,RAW_TP10"] + [
        f"{at(12 * packet / rate_hz + delays_s[packet])[:-3]},0,{12 * packet + n},0,0"
        for packet in range(40 * rate_hz // 12)
        for n in range(12)
        if not lost(packet)
    ]


@pytest.mark.parametrize("every", [4, 7, 10, 500])
def test_lost_packets_leave_gaps_and_do_not_lower_the_rate(write, every):
    recording = open_recording(write(*packets(lambda packet: packet % every == 2, 0)))
    assert recording.sensors[0].rate_hz == 256
    samples = signals_of(recording)["AF7"]
    places = np.flatnonzero(np.isfinite(samples))
    np.testing.assert_array_equal(samples[places], places)
    assert "were lost" in recording.notes[0]


@pytest.mark.parametrize(("rate_hz", "every"), [(256, 10), (256, 0), (220, 0), (220, 10)])
def test_jitter_is_no_loss_and_hides_none(write, rate_hz, every):
    rows = packets(lambda packet: every and packet % every == 2, 0.04, rate_hz)
    recording = open_recording(write(*rows))
    assert recording.sensors[0].rate_hz == rate_hz
    assert bool(recording.notes) == bool(every)
    samples = signals_of(recording)["AF7"]
    places = np.flatnonzero(np.isfinite(samples))
    assert np.abs(samples[places] - places).max() <= (0.3 * rate_hz if every else 0)


def test_muse_lsl(write):
    rows = (f"{UNIX_S + n / 256:.3f},1,{n},3,4,0" for n in range(2560) if not 600 <= n < 612)
    recording = open_recording(write("timestamps,TP9,AF7,AF8,TP10,Right AUX", *rows))
    assert [(s.kind, s.rate_hz) for s in recording.sensors] == [("eeg", 256)] * 4
    expected = np.r_[:600, [np.nan] * 12, 612:2560]
    np.testing.assert_array_equal(signals_of(recording)["AF7"], expected)


@pytest.mark.parametrize(
    ("headings", "ending"),
    [
        ("%", lambda s: ""),
        ("%", lambda s: f", {at(s // 0.5 / 2, '%T.%f')[:-3]}"),
        (
            "Sample Index, EXG Channel 0, EXG Channel 1, Accel Channel 0, Timestamp",
            lambda s: f", {UNIX_S + s // 0.5 / 2:.9E}",
        ),
    ],
)
def test_the_openbci_guis_counter_shows_what_was_lost(write, headings, ending):
    title = "%OpenBCI Raw EEG Data", "%Number of channels = 2", "%Sample Rate = 250 Hz"
    rows = (f"{n % 256}, 5.5, {n}, 0{ending(n / 250)}" for n in range(2500) if n not in (255, 700))
    path = write(*title, headings, *rows, name="a.txt")
    assert read_header(path).sensors == ()
    recording = open_recording(path, sensors={"EXG Channel 1": "eeg"})
    expected = np.r_[:255, np.nan, 256:700, np.nan, 701:2500]
    np.testing.assert_array_equal(signals_of(recording)["EXG Channel 1"], expected)


@pytest.mark.parametrize(
    ("headings", "form"),
    [
        ("Time,Oxygen Level,Pulse Rate,Motion", "%T %b %d %Y"),
        ("Time,SpO2(%),Pulse Rate(bpm),Motion,", '"%I:%M:%S%p %b %d, %Y"'),
        ("Date,Time,SpO2(%),PR(bpm),PI", "%m/%d/%Y,%I:%M:%S %p"),
    ],
)
def test_an_oximeters_table_is_spo2_and_no_scoring(write, headings, form):
    values = ["--" if n == 7 else 95 + n % 2 for n in range(30)]
    path = write(headings, *(f"{at(4 * n, form)},{x},58,{n % 3}" for n, x in enumerate(values)))
    recording = read_header(path)
    assert (recording.start, recording.sensors[0].rate_hz) == (START, 0.25)
    expected = [np.nan if value == "--" else value for value in values]
    np.testing.assert_array_equal(signals_of(recording)["SpO2"], expected)
    with pytest.raises(HypnodError, match=r"SpO2 alone gives no stages.*table of signals"):
        open_recording(path)
    with pytest.raises(HypnodError, match="is a recording and not a scoring"):
        read_scoring(path, codes="0=W,1=N1,2=N2")


@pytest.mark.parametrize(
    ("headings", "row"),
    [
        ("", lambda s, ms: f"{ms / 1000}"),
        ("", lambda s, ms: f"{ms / 1000:.3f}".replace(".", ",")),
        ("", lambda s, ms: f"{ms},0"),
        ("", lambda s, ms: f"{ms:,}"),
        ("", lambda s, ms: f"{s:.3f} {ms / 1000:.3f}"),
        ("", lambda s, ms: f"{s:.3f} {ms / 1000:.3f}".replace(".", ",")),
        ("", lambda s, ms: f"{s * 1000:.0f},{ms}"),
        ("Night 3", lambda s, ms: f"{s:.3f} {ms / 1000:.3f} N"),
        ("RR", lambda s, ms: f"{ms}"),
        ("Polar H10, 14 March\n\nIntervall (ms)", lambda s, ms: f"{ms};"),
        ("Timestamp,RR-interval", lambda s, ms: f"{(UNIX_S + int(s)) * 1000},{ms}"),
        ("time,hr,ibi,label", lambda s, ms: f"{at(s)},{60_000 // ms},{ms},N"),
        ("time,rr_ms", lambda s, ms: f"{at(s, '%d.%m.%Y %H:%M')},{ms}"),
    ],
)
def test_lists_of_intervals_are_beats(write, headings, row):
    recording = open_recording(write(headings, *map(row, ENDS_S, RR_MS), name="a.txt"))
    np.testing.assert_allclose(beats_of(recording)[1:199], ENDS_S[:198])
    assert recording.notes == ()


def test_a_missing_interval_in_a_list_is_noted(write):
    recording = open_recording(write(*map(str, RR_MS[:50]), "NaN", *map(str, RR_MS[50:])))
    assert "line 51 could not be read" in recording.notes[0]


def strap(start, kept, change_at_s, change_s):
    stamps_s = ENDS_S + change_s * (change_at_s <= ENDS_S)
    rows = [f"{at(s, '%FT%T.%f', start)};{ms}" for s, ms in zip(stamps_s, RR_MS, strict=True)]
    return "Phone timestamp;RR-interval [ms]", *np.array(rows)[kept]


@pytest.mark.parametrize("kept", [np.r_[:200], np.r_[:20, 50:200]])
@pytest.mark.parametrize(
    ("start", "change_s"),
    [(datetime(2024, 3, 10, 1, 58), 3600), (datetime(2024, 11, 3, 1, 58), -3600), (START, -20)],
)
def test_a_change_of_the_clock_is_no_gap_and_hides_none(write, start, change_s, kept):
    recording = open_recording(write(*strap(start, kept, 120, change_s)))
    np.testing.assert_allclose(beats_of(recording)[1:150], ENDS_S[kept[:149]], atol=1.2)
    assert len(recording.notes) == 1 + (len(kept) < 200)


@pytest.mark.parametrize(
    ("start", "change_s"),
    [(datetime(2024, 3, 31, 1, 58), 3600), (datetime(2024, 10, 27, 2, 58), -3600)],
)
def test_a_change_of_the_clock_within_a_gap(write, in_berlin, start, change_s):
    kept = np.r_[:100, 150:200]
    recording = open_recording(write(*strap(start, kept, 120, change_s)))
    np.testing.assert_allclose(beats_of(recording)[1:150], ENDS_S[kept[:149]], atol=0.001)


@pytest.mark.parametrize(
    ("headings", "row"),
    [
        ("", lambda n: f"{n // 90}"),
        ("", lambda n: f"{1 + n // 200:.1f}"),
        ("time,stage,SpO2", lambda n: f"{n},{n // 90},{90 + n % 9}"),
        ("epoch,P1,P2", lambda n: f"{n},{n // 90},{n // 80}"),
        ("", lambda n: f"{30 * n},{n // 90},{0.5 + n / 997 % 0.3:.3f}"),
        ("onset,stage,RR", lambda n: f"{30 * n},W,{900 + n % 77}"),
        ("onset,duration", lambda n: f"{7.1 * n:.1f},{0.5 + n % 9 / 10}"),
        ("", lambda n: f"{n / 100},{n // 90}"),
    ],
)
def test_a_scoring_is_no_table_of_signals(write, headings, row):
    path = write(headings, *map(row, range(300)))
    assert not is_recording(path)
    with pytest.raises(HypnodError, match="not an EDF or BDF file, nor"):
        read_header(path)


def test_only_a_table_with_a_recording_of_its_own_counts_in_a_folder(write):
    headings, row = SPELLINGS["commas"]
    assert is_recording(write(headings, *ecg_rows(row)))
    assert not is_recording(write("time,x,y", *ecg_rows(lambda s, x: f"{at(s)},{x},{-x}")))
    assert is_recording(write("Time,SpO2,Pulse", *(f"{at(n)},96,58" for n in range(60))))
    readings = write("Time [s],SpO2,Pulse", *(f"{n},96,58" for n in range(60)))
    assert not is_recording(readings)
    assert read_header(readings).sensors[0].kind == "spo2"


@settings(max_examples=60)
@given(
    spelling=st.sampled_from([*SPELLINGS]),
    place=st.integers(0, 3000),
    text=st.sampled_from(['"', "\n", ",", "9" * 30, "1e300", "-", "\0", " ", ";", "nan", ":"]),
    length=st.none() | st.integers(0, 3000),
)
def test_a_mangled_table_is_read_or_refused(tmp_path_factory, spelling, place, text, length):
    headings, row = SPELLINGS[spelling]
    whole = "\n".join([headings, *(row(n / 130, x) for n, x in enumerate(ECG[:60]))])
    path = tmp_path_factory.getbasetemp() / "mangled.csv"
    path.write_text((whole[:place] + text + whole[place:])[:length])
    is_recording(path)
    with suppress(HypnodError):
        assert all(np.isfinite(block.start_s) for block in open_recording(path).blocks(3600))
