import re
from pathlib import Path

import pytest

from hypnod.config.mqtt import MqttSettings, TlsSettings
from hypnod.config.selection import SelectionSettings
from hypnod.config.settings import BedSettings, HttpSettings, Settings, load_settings
from hypnod.daemon.plans import check_file
from hypnod.errors import HypnodError
from tests.support.processes import hypnod

ROOT = Path(__file__).parents[2]
BEDS = "beds: {a: {sources: [{type: mqtt}]}}"


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.delenv("CREDENTIALS_DIRECTORY", raising=False)
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)

    def write(*lines):
        (path := tmp_path / "hypnod.yaml").write_text("\n".join(lines))
        return path

    return write


def test_defaults_are_loopback_and_delete_nothing(config, tmp_path):
    settings = load_settings(config(BEDS))

    assert (settings.mqtt.host, settings.http.host) == ("127.0.0.1", "127.0.0.1")
    assert (settings.retention_days, settings.record) == (None, False)
    assert settings.state_dir == tmp_path / "state"


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("http: {host: 0.0.0.0}", r"http\.host: .*needs authentication"),
        ("http: {host: ward.example, username: a}", r"http\.username: needs a `password_file`"),
        ("mqtt: {embedded: true, host: '::'}", r"mqtt\.host: .*needs authentication"),
        ("mqtt: {embedded: true, tls: true}", r"mqtt\.tls: the embedded broker has no TLS"),
        ("mqtt: {host: 'mqtt://broker:1883'}", r"mqtt\.host: .*no scheme or port"),
        ("mqtt: {prefix: 'ward/#'}", r"mqtt\.prefix"),
        ("mqtt: {password: hunter2}", r"mqtt: .*did you mean 'password_file'"),
        ("mqtt: {username: a, password_file: absent}", r"mqtt: cannot read the password file"),
        ("mqtt: {tls: {ca_file: absent}}", r"mqtt: cannot load the ca_file"),
        ("mqtt: {tls: {cert_file: hypnod.yaml}}", r"mqtt: cannot load the cert_file"),
        ("retention_days: 0", "retention_days"),
        ("grace_s: .nan", "grace_s"),
        ("model: absent", "model: "),
    ],
)
def test_a_bad_setting_is_named_with_its_line(config, line, problem):
    with pytest.raises(HypnodError, match=f"line 2: {problem}") as error:
        check_file(config(BEDS, line))
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("name", ["a/b", "'+'", "'#'", "$SYS", "..", "status", "x" * 65, '"a\\n"'])
def test_a_bed_name_cannot_reach_into_topics_or_folders(config, name):
    with pytest.raises(HypnodError, match=r"line 2: .*bed"):
        load_settings(config("beds:", f"  {name}: {{sources: [{{type: mqtt}}]}}"))


@pytest.mark.parametrize(
    ("keys", "port", "tls"),
    [
        ("tls: true", 8883, TlsSettings()),
        ("tls: ", 8883, TlsSettings()),
        ("tls: {}, port: 1884", 1884, TlsSettings()),
        ("tls: no", 1883, None),
    ],
)
def test_tls_is_on_unless_it_is_switched_off(config, keys, port, tls):
    mqtt = load_settings(config(BEDS, f"mqtt: {{{keys}}}")).mqtt

    assert (mqtt.port, mqtt.tls) == (port, tls)


def test_credentials_are_left_unchecked_outside_the_service(config):
    path = config(BEDS, "mqtt: {username: a, password_file: $CREDENTIALS_DIRECTORY/mqtt}")

    assert check_file(path)[1] == ["mqtt: systemd credentials can only be read inside the service"]


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_missing_recording_gets_one_line(config, command):
    done = hypnod(command, config("beds:", "  a:", "    sources: [{type: replay, path: no.edf}]"))

    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "no.edf" in done.stderr


def test_the_example_passes_check():
    done = hypnod("check", ROOT / "config" / "hypnod.yaml")

    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "section",
    [Settings, MqttSettings, TlsSettings, HttpSettings, BedSettings, SelectionSettings],
)
def test_the_manual_has_every_key(section):
    manual = (ROOT / "docs" / "configuration.md").read_text()

    assert [key for key in section.model_fields if not re.search(rf"[`.]{key}`", manual)] == []
