"""Mosquitto on the settings and the ACL in config/."""

import subprocess
from pathlib import Path

from tests.support.broker import Mosquitto
from tests.support.processes import program
from tests.support.subscriber import Subscriber

CONFIG = Path(__file__).parents[2] / "config"
PASSWORD = "for the tests"
USERS = ("hypnod", "viewer", "staff", "homeassistant", "bed-1", "bedroom")


def shipped_broker(folder):
    passwords = folder / "hypnod.passwords"
    passwords.write_text("".join(f"{user}:{PASSWORD}\n" for user in USERS))
    passwords.chmod(0o600)
    subprocess.run([program("mosquitto_passwd"), "-U", passwords], check=True)
    (folder / "hypnod.acl").write_text((CONFIG / "mosquitto" / "hypnod.acl").read_text())
    example = (CONFIG / "mosquitto" / "hypnod.conf").read_text()
    settings = example.replace("listener 1883 127.0.0.1", "").replace("/etc/mosquitto", str(folder))
    return Mosquitto(folder / "mosquitto", settings)


def logged_in(broker, user, **options):
    """Asks for every topic, and hears what the ACL allows."""

    def log_in(paho):
        paho.username_pw_set(user, PASSWORD)

    return Subscriber(broker.port, topics=["#"], prepare=log_in, **options)
