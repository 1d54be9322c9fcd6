import json
import random
import struct
import subprocess
import sys
from contextlib import suppress

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.sensors.signals import Block, Sensor
from hypnod.sources.payloads import Refused, encode, schema
from hypnod.sources.playing import as_strap, steps_of
from hypnod.timeline.context import DroppedSamples
from tests.support.bedside import Bedside
from tests.support.feeding import assert_same_epochs, sources_of

T = 1_800_000_000.0


def bed(**settings):
    return sources_of({"type": "mqtt"}, **settings)


def message(**fields):
    return json.dumps({"t": T, "fs": 250, "unit": "uV", "samples": [1, 2]} | fields).encode()


def binary(*samples, t=T, fs=250, unit=b"mV", rails=(0, 0)):
    return struct.pack(f"<4sdd4sff{len(samples)}f", b"HYP1", t, fs, unit, *rails, *samples)


def strap(*rr_ms):
    return json.dumps({"t": T, "rr_ms": rr_ms}).encode()


def block_of(name, payload, **settings):
    (block,) = bed(**settings).mqtt.receive(name, payload, 0).blocks
    return block


@pytest.mark.parametrize(
    "payload",
    [
        message(unit="mV", samples=[0.5, None, -1], rails=[-2, 2], battery=[80]),
        binary(0.5, np.nan, -1, rails=(-2, 2)),
    ],
)
def test_json_and_binary_give_the_same_block_in_the_views_unit(payload):
    block = block_of("EEG C4-M1", payload)
    assert (block.sensor, block.start_s) == (Sensor("EEG C4-M1", "eeg", 250, (-2000, 2000)), T)
    np.testing.assert_array_equal(block.samples, [500, np.nan, -1000])


def test_intervals_are_beats_of_the_ecg_view_under_any_name():
    block = block_of("polar-h10", strap(800, 1000), sensors={"II": "ecg"})
    assert (block.sensor, list(block.samples)) == (Sensor("polar-h10", "ecg", None), [0, 0.8, 1.8])


def test_the_beds_settings_name_views_and_units_and_leave_sensors_out():
    block = block_of("ch1", message(unit=""), sensors={"ch1": "ecg"}, units={"ecg": "V"})
    assert (block.sensor.kind, list(block.samples)) == ("ecg", [1000, 2000])
    assert bed(sensors={"C3": "none"}).mqtt.receive("C3", message(), 0) is None


REFUSALS = [
    *(("malformed", "C3", payload) for payload in (b"", b"[]", b"\xff", b"{}", message()[:-1])),
    ("malformed", "C3", message(samples=["1"])),
    ("malformed", "C3", message(samples=[[1]])),
    ("malformed", "C3", message(samples=[True])),
    ("malformed", "C3", message(fs=None)),
    ("malformed", "C3", message(t=T * 1000)),
    ("malformed", "C3", message(rails=[1, -1])),
    ("malformed", "C3", message(rr_ms=[800])),
    ("malformed", "C3", strap(800)),
    ("malformed", "C3", b'{"x":' + b"[" * 100_000),
    ("malformed", "C3", binary(1)[:-1]),
    ("malformed", "C3", binary(1, t=np.nan)),
    ("malformed", "strap", strap(800, -5)),
    ("malformed", "strap", strap(0.8)),
    ("non_finite", "C3", message(samples=[float("nan")])),
    ("non_finite", "C3", message(t=float("inf"))),
    ("non_finite", "C3", message(samples=[1e300])),
    ("non_finite", "C3", message(samples=[7777]).replace(b"7777", b"1e999")),
    ("non_finite", "C3", binary(np.nan, -np.inf)),
    ("oversized", "flow", message(fs=1, samples=[0] * 601)),
    ("oversized", "strap", strap(*[1000] * 601)),
    *(("sampling_frequency", "C3", message(fs=fs)) for fs in (0, -250, 10, 5001)),
    ("sampling_frequency", "C3", binary(1, fs=np.nan)),
    *(("sensor_name", name, message()) for name in ("", "C3/x", "C3#", "C3\n", "C3" + " " * 63)),
    ("unknown_sensor", "EMG chin", message()),
    ("unit", "Resp", message(unit="bpm")),
    ("unit", "C3", message(unit="")),
    ("unit", "C3", message(unit="counts")),
]


@pytest.mark.parametrize(("reason", "name", "payload"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_bad_message_is_refused_for_its_reason_and_harms_no_other(reason, name, payload):
    source = bed().mqtt
    source.receive("C3", message(), 0)
    with pytest.raises(Refused) as refusal:
        source.receive(name, payload, 0)
    assert refusal.value.reason == reason
    assert list(source.receive("C3", message(), 0).blocks[0].samples) == [1, 2]


@pytest.mark.parametrize("samples", [[], [1, 2, 3], [None, None]])
def test_samples_at_0_hz_are_not_taken_for_a_straps_beats(samples):
    source = bed().mqtt
    source.receive("II", strap(800), 0)
    with pytest.raises(Refused) as refusal:
        source.receive("II", message(fs=0, unit="", samples=samples), 0)
    assert refusal.value.reason == "sampling_frequency"


def test_the_sensors_of_a_bed_are_limited_until_one_has_long_gone():
    source = sources_of({"type": "mqtt"}, limits={"sensors": 2}).mqtt
    source.receive("C3", message(), 0)
    source.receive("C4", message(), 500)
    with pytest.raises(Refused, match=r"limits\.sensors is 2"):
        source.receive("O1", message(), 500)
    assert source.receive("O1", message(), 700)


def test_what_we_send_fits_the_schema():
    eeg = Block(Sensor("C3", "eeg", 250, (-1, 1)), 0, np.array([1, np.nan]))
    for block in (eeg, Block(Sensor("strap", "ecg", None), 0, np.array([0, 0.8]))):
        jsonschema.validate(json.loads(encode(block)), schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"t": T}, schema())


@pytest.mark.parametrize(
    ("live", "as_binary", "jitter_s"), [(True, False, 0.1), (False, True, 0), (False, False, 0.1)]
)
def test_a_real_excerpt_in_messages_gives_the_windows_of_the_file(data, live, as_binary, jitter_s):
    recording, chance = open_recording(data / "slpdb-excerpts/slp02b_0267"), random.Random(0)
    sources, bedside = bed(), Bedside()
    for step in as_strap(steps_of(recording, 1)):
        now_s = step.until_s if live else 5000 + step.until_s / 1000
        for block in chance.sample(step.blocks, len(step.blocks)):
            payload = encode(block, T + chance.uniform(-jitter_s, jitter_s), binary=as_binary)
            delivery = sources.mqtt.receive(block.sensor.name, payload, now_s)
            bedside.deliver(delivery, now_s, T + now_s)
    assert_same_epochs(bedside.wait_until(now_s + 3).epochs, epochs_of(recording))
    assert bedside.dropped == DroppedSamples()


numbers = st.floats() | st.integers() | st.sampled_from([T, 250, 1e-300, 800, 0])
values = numbers | st.none() | st.text(max_size=3) | st.lists(numbers | st.none(), max_size=4)
fields = st.dictionaries(
    st.sampled_from(["t", "fs", "unit", "samples", "rails"]), values, max_size=2
)
payloads = st.one_of(
    fields.map(lambda changed: message(**changed)),
    st.lists(numbers, max_size=4).map(lambda rr_ms: strap(*rr_ms)),
    st.tuples(st.sampled_from([message(), binary(1, 2)]), st.integers(0, 60), st.binary()).map(
        lambda x: x[0][: x[1]] + x[2] + x[0][x[1] + len(x[2]) :]
    ),
)


@settings(max_examples=150)
@given(st.lists(payloads, max_size=6))
def test_any_payload_is_refused_or_windowed(payloads):
    sources, bedside = bed(), Bedside()
    for second, payload in enumerate(payloads):
        with suppress(Refused):
            bedside.deliver(sources.mqtt.receive("II", payload, second), second, T)
    epochs = bedside.wait_until(100).epochs
    assert not any(np.isinf(window.samples).any() for epoch in epochs for window in epoch.windows)


CAPPED = """
import random, resource, struct
from contextlib import suppress
from hypnod.sources.mqtt import MqttSource
from hypnod.sources.payloads import Refused
from hypnod.sources.source import Wiring
import psutil
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 200_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
source, chance = MqttSource(Wiring()), random.Random(0)
head = b'{"t":1,"fs":5000,"unit":"uV",'
payloads = [
    head + key + filler * (3_999_900 // len(filler)) + tail
    for key in (b'"samples":[', b'"rr_ms":[', b'"other":[')
    for filler, tail in ((b"1,", b"1]}"), (b"9", b"]}"), (b"[", b""), (b'{"a":', b""))
]
binary = struct.pack("<4sdd4s5f", b"HYP1", 1, 250, b"uV", *range(5))
small = [head + b'"samples":[1.5,null,-3e2]}', binary]
for _ in range(20_000):
    payload = bytearray(chance.choice(small))
    at = chance.randrange(len(payload))
    payload[at : at + chance.randrange(5)] = chance.randbytes(chance.randrange(5))
    payloads.append(bytes(payload))
for second, payload in enumerate(payloads):
    with suppress(Refused):
        source.receive("II", payload, second)
"""


def test_the_largest_and_mangled_payloads_fit_in_capped_time_and_memory():
    done = subprocess.run([sys.executable, "-W", "error", "-c", CAPPED], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
