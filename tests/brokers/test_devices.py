"""A device's own messages: their settings, their decoding, and `hypnod check --message`."""

import json
import math
import re
import textwrap
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypnod.daemon.plans import check_file
from hypnod.errors import HypnodError
from hypnod.sensors.signals import Sensor
from hypnod.sources.payloads import Refused
from tests.support.feeding import sources_of

T = 1772406000.25
EEG = {"samples": "data.ch[0]", "rate_hz": 128, "unit": "uV", "scale": 0.05}
BAND = {"time": "meta.ms", "channels": {"C3-A2": EEG, "strap": {"rr_ms": "rr"}}}


def source_of(device, **wiring):
    return sources_of({"type": "mqtt", "topic": "band/7"} | device, **wiring).mqtt


def blocks_of(device, message):
    payload = message if isinstance(message, bytes) else json.dumps(message).encode()
    read = source_of(device).receive_device(0, payload, 0)
    assert not read.refusals
    return read.delivery.blocks if read.delivery else ()


def band(stamp=T * 1000, eeg=(20, None, -40), rr=(800, 1200)):
    return {"meta": {"ms": stamp}, "data": {"ch": [eeg]}, "rr": rr}


def test_one_message_gives_a_block_for_each_channel_in_the_unit_of_its_kind():
    ecg = {"samples": "data.ch[0]", "rate_hz": 250, "unit": "uV", "scale": -2, "rails": [0, 4000]}
    eeg, strap, lead = blocks_of(BAND | {"channels": BAND["channels"] | {"II": ecg}}, band())
    assert (eeg.sensor, strap.sensor) == (Sensor("C3-A2", "eeg", 128), Sensor("strap", "ecg", None))
    assert eeg.start_s == strap.start_s == T
    np.testing.assert_allclose(eeg.samples, [1, np.nan, -2])
    np.testing.assert_allclose(strap.samples, [0, 0.8, 2])
    np.testing.assert_allclose(lead.samples, [-0.04, np.nan, 0.08])
    assert lead.sensor.rails == (-8, 0)


@pytest.mark.parametrize(
    "stamp",
    [
        *(T * per_second for per_second in (1, 1e3, 1e6, 1e9)),
        "1772406000250",
        "2026-03-01T23:00:00.250Z",
        "2026-03-02 00:00:00,25+01:00",
        datetime.fromtimestamp(T).isoformat(),
    ],
)
def test_a_stamp_is_read_in_any_unit_and_as_text(stamp):
    assert blocks_of(BAND, band(stamp))[0].start_s == pytest.approx(T, abs=1e-5)


@pytest.mark.parametrize("payload", [b"97", b"97.0\r\n", b'"97"', b"[97]"])
def test_a_bare_number_is_one_sample_without_a_stamp(payload):
    (block,) = blocks_of({"channels": {"SpO2": {"samples": "@", "rate_hz": 1}}}, payload)
    assert (block.sensor.kind, list(block.samples)) == ("spo2", [97])
    assert math.isnan(block.start_s)


def test_a_gateways_rows_are_picked_by_a_filter():
    eeg = EEG | {"samples": "rows[?id=='7'].v"}
    rows = [{"id": str(7 + n % 2), "v": 20 * n} for n in range(4)]
    assert list(blocks_of({"channels": {"C3-A2": eeg}}, {"rows": rows})[0].samples) == [0, 2]


@pytest.mark.parametrize("rr", [[], [0], 0, None, [None]])
def test_a_strap_without_a_beat_gives_no_block_and_no_refusal(rr):
    assert [block.sensor.name for block in blocks_of(BAND, band(rr=rr))] == ["C3-A2"]


@pytest.mark.parametrize(
    ("message", "reason", "text"),
    [
        (band(eeg=["Jane Doe"]), "malformed", "data.ch[0] is a list with text in it"),
        (band(eeg=[[1]]), "malformed", "a list with a list in it"),
        (band(eeg={"Jane Doe": 1}), "malformed", "is an object"),
        (band(eeg=[True]), "malformed", "true or false"),
        (band(eeg=[1e300]), "non_finite", "beyond"),
        (band(eeg=[0] * 128 * 601), "oversized", "at most 600 s"),
        (band(rr=[0.8, 0.9]), "malformed", "too short for milliseconds"),
        (band(rr=[-800]), "malformed", "no interval"),
    ],
)
def test_a_bad_channel_is_refused_and_the_other_is_kept(message, reason, text):
    read = source_of(BAND).receive_device(0, json.dumps(message).encode(), 0)
    ((name, refusal),) = read.refusals.items()
    assert (refusal.reason, text in str(refusal), "Jane" in str(refusal)) == (reason, True, False)
    assert {block.sensor.name for block in read.delivery.blocks} == BAND["channels"].keys() - {name}


@pytest.mark.parametrize(
    ("payload", "text"),
    [
        (b"1,2,3", "JSON is malformed"),
        (b'{"rr": [NaN]}', "not finite"),
        (b"[" * 100_000, "recursion"),
        (b'{"rr": [800]}', "nothing at meta.ms"),
        (json.dumps(band("Jane Doe")).encode(), "meta.ms is other text, not Unix time"),
        (json.dumps(band(1e30)).encode(), "out of range"),
        (b'{"battery": 80}', "nothing at data.ch[0], rr"),
    ],
    ids=range(7),
)
def test_a_message_that_cannot_be_read_is_refused_with_its_cause(payload, text):
    with pytest.raises(Refused, match=re.escape(text)):
        source_of(BAND).receive_device(0, payload, 0)


@pytest.mark.parametrize("rr", [None, []])
def test_other_news_between_signals_passes_and_a_channel_that_never_comes_is_named(caplog, rr):
    source = source_of(BAND)
    for now_s in range(0, 200, 10):
        assert source.receive_device(0, json.dumps(band(rr=rr)).encode(), now_s).delivery
        assert source.receive_device(0, b'{"battery": 80}', now_s).delivery is None
    assert caplog.text.count("anything at rr, so strap has no signal") == 1
    with pytest.raises(Refused):
        source.receive_device(0, b'{"battery": 80}', 300)


def test_an_expression_that_visits_every_value_has_a_limit():
    source = source_of({"channels": {"C3-A2": EEG | {"samples": "[*].v"}}})
    with pytest.raises(Refused, match="at most 100,000 values"):
        source.receive_device(0, b"[" + b"0," * 100_000 + b"0]", 0)


def test_a_bed_with_only_a_device_takes_nothing_on_its_signal_topics():
    with pytest.raises(Refused, match="no mqtt source without a `topic`"):
        source_of(BAND).receive("C4-M1", b'{"t": 1, "rr_ms": [800]}', 0)


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**400), 10**400)
    | st.floats()
    | st.text(max_size=9),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.just("v"), inner),
)


@given(VALUES, VALUES, VALUES)
def test_any_json_gives_blocks_or_a_refusal(stamp, eeg, rr):
    summed = {"samples": "[sum(rr), ceil(meta.ms)]", "rate_hz": 1}
    source = source_of(BAND | {"channels": BAND["channels"] | {"SpO2": summed}})
    for message in band(stamp, eeg, rr), band(eeg=eeg, rr=rr):
        with suppress(Refused):
            source.receive_device(0, json.dumps(message).encode(), 0)


def write_config(folder, *sources, top=""):
    lines = "".join(f"      - {{type: mqtt, {source}}}\n" for source in sources)
    (path := folder / "hypnod.yaml").write_text(f"beds:\n  a:\n    sources:\n{lines}{top}")
    return path


STRAP = "channels: {strap: {rr_ms: rr}}"


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("topic: a", "topic: needs `channels`"),
        (STRAP, "channels: needs a `topic`"),
        (f"topic: a/#/b, {STRAP}", "# the whole last level"),
        (f"topic: '#', {STRAP}", "would also hear hypnod's own messages"),
        (f"topic: +/b/night, {STRAP}", "own messages on hypnod/+/night"),
        (f"topic: a, time: $.ms, {STRAP}", "time: is no JMESPath expression"),
        (f"topic: a, time: now(), {STRAP}", "Unknown function: now()"),
        ("topic: a, channels: {C3: {samples: C3-A2, rate_hz: 1}}", "needs double quotes"),
        ("topic: a, channels: {C3: {samples: v}}", "needs `rate_hz`"),
        ("topic: a, channels: {C3: {samples: v, rate: 128}}", "did you mean 'rate_hz'"),
        ("topic: a, channels: {C3: {rate_hz: 128}}", "either `samples`"),
        ("topic: a, channels: {s: {rr_ms: v, unit: s}}", "`scale` converts"),
        ("topic: a, channels: {C3: {samples: v, rate_hz: 128}}", "C3 has no unit"),
        ("topic: a, channels: {C3: {samples: v, rate_hz: 9, unit: uV}}", "sampled at 9 Hz"),
        ("topic: a, channels: {xy: {samples: v, rate_hz: 9}}", "xy has no kind"),
    ],
)
def test_check_names_a_bad_setting(tmp_path, source, problem):
    with pytest.raises(HypnodError, match=f"line [34]: .*{re.escape(problem)}"):
        check_file(write_config(tmp_path, source))


def test_two_devices_of_a_bed_cannot_share_a_channels_name(tmp_path):
    with pytest.raises(HypnodError, match="two devices have a channel 'strap'"):
        check_file(write_config(tmp_path, f"topic: a, {STRAP}", f"topic: b, {STRAP}"))


def test_check_names_two_beds_that_read_one_signal(tmp_path):
    copy = f"  b: {{sources: [{{type: mqtt, topic: a, {STRAP}}}]}}"
    assert check_file(write_config(tmp_path, f"topic: a, {STRAP}", top=copy))[1] == [
        "b reads the same signal on a as a"
    ]


def test_check_says_that_home_assistant_needs_another_broker(tmp_path):
    top = "mqtt: {embedded: true, home_assistant: true}"
    (note,) = check_file(write_config(tmp_path, "", top=top))[1]
    assert "Home Assistant asks for MQTT 5" in note


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_manuals_example_prints_what_the_manual_shows(tmp_path, run, monkeypatch, encoding):
    page = (Path(__file__).parents[2] / "docs" / "devices.md").read_text()
    blocks = re.findall(r"```(?:json|yaml|console)\n(.*?) *```", page, re.S)
    message, config, console = map(textwrap.dedent, blocks)
    monkeypatch.chdir(tmp_path)
    Path("hypnod.yaml").write_text(config)
    Path("sample.json").write_text(message, encoding=encoding)
    command, *shown = console.splitlines()
    assert run(*command.split()[2:]) == (0, "\n".join(shown) + "\n", [])


def test_a_sample_is_shown_for_the_device_that_reads_it_or_whose_topic_is_given(tmp_path, run):
    ring = "topic: ring/+, channels: {SpO2: {samples: spo2, rate_hz: 1}}"
    config = write_config(tmp_path, f"topic: a, {STRAP}", ring, "")
    sample = tmp_path / "sample"
    sample.write_text('{"spo2": 97}')
    code, out, _ = run("check", config, "--message", sample)
    assert (code, "a, on ring/+:" in out, "strap" in out, "arrival" in out) == (
        0,
        True,
        False,
        True,
    )
    code, out, errors = run("check", config, "--message", sample, "--topic", "a")
    assert (code, "nothing at rr" in out, "would give no signal" in errors[0]) == (1, True, True)
    assert "no bed takes" in run("check", config, "--message", sample, "--topic", "b")[2][0]
    sample.write_text(json.dumps({"t": time.time(), "rr_ms": [812]}))
    code, out, _ = run("check", config, "--message", sample, "--topic", "hypnod/a/signal/RR")
    assert (code, "RR: ecg, 1 interval (0.812 s): 812 ms" in out) == (0, True)
