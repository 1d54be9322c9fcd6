import numpy as np
import pytest

from hypnod.errors import HypnodError, option
from hypnod.formats.recordings import open_recording
from tests.support.recordings import channel, patch, signals_of, wave, write_edf

ELECTRODES = ["F3", "F4", "C3", "C4", "O1", "O2", "M1", "M2", "E1", "E2"]


@pytest.fixture
def edf(tmp_path):
    def write(*channels):
        made = [channel(each) if isinstance(each, str) else each for each in channels]
        return write_edf(tmp_path / "night.edf", *made)

    return write


def mapping(path, **options):
    return [(sensor.name, sensor.kind) for sensor in open_recording(path, **options).sensors]


def test_a_clinical_export_gives_its_derivations_and_nothing_named_after_them(edf):
    real = ["O2-M1", "F4-M1", "C3-M2", "C4-M1", "ECG", "Abdomen", "Thorax", "Flow"]
    others = [
        "E1-M2",
        "Chin",
        "Left Leg",
        "Heart Rate",
        "Resp Rate",
        "Flow Limitation",
        "RIP Phase",
    ]
    path = edf(
        *(f"{name} {kind}" for name in ELECTRODES + real for kind in ("Imped", "Quality", "xq")),
        *ELECTRODES,
        *others,
        channel("C4-M1", unit="kOhm"),
        channel("ECG 2", unit="bpm"),
        channel("Resp", unit="1/min"),
        channel("C3-A2", rate_hz=1),
        *real,
    )
    assert [pair for pair in mapping(path) if pair[1] != "eog"] == [
        *((name, "eeg") for name in ("C4-M1 (2)", "C3-M2", "F4-M1", "O2-M1")),
        ("ECG", "ecg"),
        *((name, "resp") for name in ("Flow", "Thorax", "Abdomen")),
    ]


def test_derivations_are_built_against_the_opposite_mastoid(edf):
    c3, c4, m1, m2 = (wave(60, 100, seed) for seed in range(4))
    path = edf(
        channel("EEG C3-REF", c3),
        channel("EEG C4-REF", c4),
        channel("EEG A1-REF", m1 / 1000, unit="mV"),
        channel("EEG A2-REF", m2),
        channel("A1", unit="Ohm"),
    )
    signals = signals_of(open_recording(path))
    assert list(signals) == ["C4-A1", "C3-A2"]
    np.testing.assert_allclose(signals["C4-A1"], c4 - m1, atol=0.01)
    np.testing.assert_allclose(signals["C3-A2"], c3 - m2, atol=0.01)


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ("C4 M2", ["C4-M2"]),
        ("Fpz Cz", ["Cz-Fpz"]),
        ("TP9 AF7", ["AF7", "TP9"]),
        ("Fpz", ["Fpz"]),
        ("C4 M1 O1-O2", ["C4-M1", "O1-O2"]),
        ("C4 Fpz-Cz", ["Fpz-Cz"]),
        ("C4-LER Fpz-LER", ["C4-LER", "Fpz-LER"]),
    ],
)
def test_electrodes_without_the_usual_reference(edf, labels, names):
    assert mapping(edf(*labels.split())) == [(name, "eeg") for name in names]


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ("C4|M1|M2|E1|E2|ECG L|ECG R", "C4-M1|E1-M2|E2-M2|ECG L-ECG R"),
        ("EEG A1-REF|EEG LOC-REF|EEG EKG1-REF|EEG EKG2-REF", "LOC-A1|EKG1-EKG2"),
        ("ECG LA|ECG RA|ECG LL", "ECG LA-ECG RA|ECG LL-ECG RA"),
        ("C4-M1|M2|E1|E1-M2", "C4-M1|E1-M2"),
        ("C4-M1|LOC|ROC|ECG1|ECG2", "C4-M1|LOC|ROC|ECG1|ECG2"),
        ("C4|M1|EOG horizontal|ECG", "C4-M1|EOG horizontal|ECG"),
    ],
)
def test_eye_and_heart_electrodes_are_referenced_too(edf, labels, names):
    assert [name for name, _ in mapping(edf(*labels.split("|")))] == names.split("|")


def test_a_clipped_electrode_is_a_gap_in_its_derivation(edf):
    c4 = wave(60, 100)
    c4[1000:3000] = 100
    built = signals_of(open_recording(edf(channel("C4", c4, limit=100), "M1")))["C4-M1"]
    assert np.array_equal(np.isnan(built), c4 == 100)


def test_a_dense_cap_gives_its_six_best_channels(edf):
    path = edf(*(f"{row}{n}-M1" for row in "OPFC" for n in (1, 2, 3, 4)))
    assert [name[:2] for name, _ in mapping(path)] == ["C4", "C3", "C1", "C2", "F3", "F4"]


def test_duplicate_labels_stay_apart(edf):
    first, second = wave(60, 100, 1), wave(60, 100, 2)
    path = edf(channel("EEG", first), channel("EEG", second))
    signals = signals_of(open_recording(path))
    np.testing.assert_allclose([signals["EEG"], signals["EEG (2)"]], [first, second], atol=0.01)
    assert mapping(path, sensors={"EEG (2)": "eeg"}) == [("EEG (2)", "eeg")]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_labels_and_units_outside_ascii(edf, encoding):
    eeg = wave(60, 100)
    path = edf(channel("C4-M1", eeg), "Torax", "Gurtel")
    for plain, text in ((b"uV", "µV"), (b"Torax", "Tórax"), (b"Gurtel", "Gürtel")):
        patch(path, plain, text.encode(encoding))
    assert [view for _, view in mapping(path)] == ["eeg", "resp"]
    np.testing.assert_allclose(signals_of(open_recording(path))["C4-M1"], eeg, atol=0.01)
    assert mapping(path, sensors={"Gürtel": "resp"})[1][0] == "Gürtel"


def test_control_characters_never_reach_a_name(edf):
    path = edf("EEG xxxxx")
    patch(path, b"xxxxx", b"\x1b\n\0\0\0")
    assert mapping(path) == [("EEG", "eeg")]


@pytest.mark.parametrize(
    ("sensors", "expected"),
    [
        ({"o2-m1": "eeg"}, "EEG O2-M1, ECG, Flow"),
        ({"C4-M1": "none", "Aux": "resp"}, "EEG O2-M1, ECG, Aux"),
        ({"ECG": "eeg"}, "ECG, Flow"),
        ({"F4:M1": "eeg", "Aux-Flow": "ecg"}, "F4-M1, Aux-Flow, Flow"),
    ],
)
def test_assignments_override_the_labels(edf, sensors, expected):
    path = edf("EEG C4-M1", "EEG O2-M1", "F4", "M1", "ECG", "Flow", "Aux")
    assert ", ".join(name for name, _ in mapping(path, sensors=sensors)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensors": {"C3": "eeg"}}, "no channel is named 'C3'; there are 'C4-M1', "),
        ({"units": {"C3": "uV"}}, "no channel is named 'C3'"),
        ({"sensors": {"c4m1": "eeg"}}, "could be any of the channels C4-M1, C4:M1"),
        ({"sensors": {"Flow": "eeg"}}, "Flow: sampled at 10 Hz; eeg needs 50 Hz"),
    ],
)
def test_an_assignment_that_cannot_hold_is_an_error(edf, options, message):
    with pytest.raises(HypnodError, match=message):
        open_recording(edf("C4-M1", "C4:M1", channel("Flow", rate_hz=10)), **options)


def test_a_bed_may_name_the_sensors_of_its_other_sources(edf):
    path = edf("C4-M1", "ECG")
    assert mapping(path, sensors={"strap": "ecg"}, shared=True) == [("C4-M1", "eeg")]


@pytest.mark.parametrize("name", ["C4-M1", "eeg"])
@pytest.mark.parametrize("labels", [["C4-M1"], ["C4", "M1"]])
def test_a_missing_unit_stops_only_its_sensor_until_it_is_given(edf, labels, name):
    path = edf(*(channel(label, unit="") for label in labels), channel("Flow", unit=""))
    recording = open_recording(path)
    assert [sensor.name for sensor in recording.sensors] == ["Flow"]
    assert "C4-M1 has no unit" in recording.notes[0]
    assert f"{option('units')} 'C4-M1=UNIT'" in recording.notes[0]
    small, large = (signals_of(open_recording(path, units={name: u})) for u in ("uV", "mV"))
    np.testing.assert_allclose(large["C4-M1"], 1000 * small["C4-M1"], atol=1e-6)


def test_a_file_without_a_usable_signal_says_what_would_help(edf):
    with pytest.raises(HypnodError, match=rf"no usable signal .*'SaO2'.*{option('sensors')}"):
        open_recording(edf("SaO2"))
    with pytest.raises(
        HypnodError, match=rf"no usable signal .*EEG has no unit.*{option('units')}"
    ):
        open_recording(edf(channel("EEG", unit="")))
