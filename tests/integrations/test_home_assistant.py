"""The daemon with Home Assistant's real core. Run it with `make test-home-assistant`."""

import json
import os
import re
import subprocess
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from tests.support.daemon import Daemon
from tests.support.device import MQTT_BED, Device
from tests.support.processes import hypnod, wait_until
from tests.support.shipped import PASSWORD, logged_in, shipped_broker

PAGE = (Path(__file__).parents[2] / "docs" / "home.md").read_text()
DOCUMENTED = [yaml.safe_load(text) for text in re.findall(r"```yaml\n(triggers.*?)```", PAGE, re.S)]
EVENT, STAGE = "event.bedroom_sleep_event", "sensor.bedroom_sleep_stage"
REM = "sensor.bedroom_last_night_s_rem_sleep"
AUTOMATIONS = {
    "received": DOCUMENTED[0],
    "state": DOCUMENTED[1],
    "plain": {
        "triggers": [{"trigger": "state", "entity_id": EVENT}],
        "conditions": ["{{ trigger.to_state.attributes.get('event_type') == 'waking' }}"],
    },
}


class HomeAssistant:
    """Each of `AUTOMATIONS` notes its name in `fired`, in place of its action."""

    def __init__(self, folder, port, user):
        folder.mkdir()
        automations = [
            automation | {"actions": [{"event": "fired", "event_data": {"name": name}}]}
            for name, automation in AUTOMATIONS.items()
        ]
        (folder / "configuration.yaml").write_text(json.dumps({"automation": automations}))
        script = Path(__file__).with_name("home_assistant_core.py")
        python = os.environ["HOME_ASSISTANT_PYTHON"]
        self.command = [python, script, folder, str(port), user, PASSWORD]

    def __enter__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(self.command, **pipes, text=True)
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=60)

    def ask(self, **command):
        print(json.dumps(command), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def state(self, entity):
        return self.ask()["states"].get(entity, "unavailable")

    def fired(self):
        """What has fired, once any late trigger has had its time."""
        time.sleep(2)
        return sorted(self.ask()["fired"])


def daemon_in(folder, broker):
    (folder / "password").write_text(PASSWORD)
    mqtt = {"username": "hypnod", "password_file": folder / "password", "home_assistant": True}
    return Daemon(folder / "daemon", broker.port, {"bedroom": MQTT_BED}, mqtt=mqtt)


def waking(number, valid_s=75):
    until = datetime.now(UTC) + timedelta(seconds=valid_s)
    return {"id": f"night/{number}/waking", "kind": "waking", "valid_until": until.isoformat()}


@pytest.fixture
def broker(tmp_path):
    with shipped_broker(tmp_path) as running:
        yield running


def test_an_event_fires_once_whatever_restarts(tmp_path, broker):
    home = HomeAssistant(tmp_path / "home", broker.port, "homeassistant")
    with daemon_in(tmp_path, broker) as daemon, logged_in(broker, "hypnod") as as_daemon:
        with home:
            wait_until(lambda: home.state(EVENT) == "unknown")
            time.sleep(2)
            for event in waking(1, valid_s=-1), waking(2), waking(2):
                as_daemon.publish("bedroom/event", event)
            assert home.fired() == ["plain", "received", "state"]

            for stop in daemon.stop, daemon.kill:
                stop()
                wait_until(lambda: home.state("button.bedroom_end_night") == "unavailable")
                daemon.start()
                wait_until(lambda: home.state("button.bedroom_end_night") != "unavailable")
            assert home.fired() == ["plain", "received", "state"]

            broker.stop()
            wait_until(lambda: home.state(EVENT) == "unavailable")
            broker.start()
            wait_until(lambda: home.state(EVENT) != "unavailable")
            # The plain trigger fires again here, which is why the manual warns against it.
            assert home.fired() == ["plain", "plain", "received", "state"]
        with home:
            wait_until(lambda: home.state(EVENT) != "unavailable")
            assert set(home.fired()) <= {"plain"}
            as_daemon.publish("bedroom/event", waking(3))
            assert [name for name in home.fired() if name != "plain"] == ["received", "state"]
            assert home.ask()["problems"] == []


def test_a_night_is_shown_ended_and_deleted_without_an_error(tmp_path, broker):
    with (
        daemon_in(tmp_path, broker) as daemon,
        HomeAssistant(tmp_path / "home", broker.port, "homeassistant") as home,
        logged_in(broker, "hypnod") as heard,
        logged_in(broker, "bedroom") as band,
    ):
        wait_until(lambda: home.state(EVENT) == "unknown")
        Device(band, "bedroom", ago_s=600).send(range(20))
        wait_until(lambda: len(heard.stages()) == 20)
        wait_until(lambda: home.state(STAGE) == heard.stages()[-1]["stage"])
        home.ask(press="button.bedroom_end_night")
        summary = wait_until(lambda: heard.last("bedroom/summary"))
        wait_until(
            lambda: home.state(REM) == str(summary["stage_min"]["R"]).replace("None", "unknown")
        )

        deleted = hypnod("night", "delete", summary["night"], "-c", daemon.config)
        assert deleted.returncode == 0, deleted.stderr
        wait_until(lambda: home.state(REM) == "unknown")
        time.sleep(1)
        assert (home.state(STAGE), home.ask()["problems"]) == ("unavailable", [])


def test_it_discovers_the_beds_through_rabbitmq_when_it_starts_later(tmp_path, rabbitmq):
    with daemon_in(tmp_path, rabbitmq) as daemon:
        wait_until(lambda: daemon.metric("hypnod_last_publish_timestamp_seconds"))
        with HomeAssistant(tmp_path / "home", rabbitmq.port, "anyone") as home:
            wait_until(lambda: home.state("button.bedroom_end_night") == "unknown")
