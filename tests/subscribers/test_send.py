import asyncio
import subprocess
from pathlib import Path

import pytest

from hypnod.config.mqtt import MqttSettings
from hypnod.daemon.mqtt import sender, session
from hypnod.daemon.mqtt.account import Account
from hypnod.daemon.mqtt.embedded import embedded_broker
from hypnod.daemon.mqtt.receiver import Receiver
from hypnod.formats.recordings import open_recording
from hypnod.sensors.kinds import KINDS
from tests.support.broker import Mosquitto
from tests.support.processes import free_port, program, wait_until
from tests.support.recordings import channel, write_edf
from tests.support.subscriber import Subscriber

ACL = Path(__file__).parents[2] / "config" / "mosquitto" / "hypnod.acl"


def test_under_the_shipped_acl_only_the_beds_own_account_can_send(tmp_path, run):
    accounts, secret = tmp_path / "accounts", tmp_path / "secret"
    accounts.write_text("hypnod:word\na:word\n")
    secret.write_text("word")
    subprocess.run([program("mosquitto_passwd"), "-U", accounts], check=True, capture_output=True)
    recording = write_edf(tmp_path / "a.edf", channel("EEG"))
    with Mosquitto(tmp_path, f"password_file {accounts}\nacl_file {ACL}") as broker:
        config = tmp_path / "hypnod.yaml"
        config.write_text(
            f"mqtt: {{port: {broker.port}, username: hypnod, password_file: secret}}\n"
            "beds: {a: {sources: [{type: mqtt}]}}"
        )
        command = "send", recording, "--bed", "a", "--speed", 1e6, "--config", config
        status, out, err = run(*command)
        assert (status, "has taken" in out) == (1, False)
        assert "refuses messages on hypnod/a/signal/EEG from hypnod: Not authorized" in err[0]
        status, out, err = run(*command, "--username", "a", "--password-file", secret)
        assert (status, "has taken" in out, "nobody subscribed" in err[0]) == (0, True, True)
        assert "Not authorized" in run(*command, "--username", "a")[2][0]


@pytest.mark.parametrize("form", [[], ["--binary"]])
def test_every_kind_is_sent(tmp_path, mosquitto, run, form):
    channels = [channel(f"x{n}", unit=kind.unit) for n, kind in enumerate(KINDS.values())]
    kinds = [word for n, kind in enumerate(KINDS) for word in ("--sensor", f"x{n}={kind}")]
    recording = write_edf(tmp_path / "a.edf", *channels)
    with Subscriber(mosquitto.port, topics=["hypnod/a/signal/#"]) as heard:
        command = "send", recording, "--bed", "a", "--speed", 1e6, "--port", mosquitto.port
        assert run(*command, *kinds, *form)[0] == 0
        wait_until(lambda: len({message.topic for message in heard.messages}) == len(KINDS))


def test_a_broker_without_mqtt_5_is_recognised_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "ANSWER_S", 1000)
    recording = open_recording(write_edf(tmp_path / "a.edf", channel("EEG")))
    mqtt = MqttSettings(port=free_port())

    async def send():
        async with embedded_broker(Account(mqtt), 10**7, Receiver(print, asyncio.Future)):
            return await sender.send_recording(recording, KINDS, mqtt, "a", speed=1e6, binary=True)

    sent, unheard = asyncio.run(send())
    assert (sent > 0, unheard) == (True, 0)
