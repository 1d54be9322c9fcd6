"""NATS and RabbitMQ as MQTT brokers, on loopback. Both refuse a message by disconnecting."""

import base64
import hashlib
import json
import os
import subprocess
from pathlib import Path

from tests.support.broker import Server
from tests.support.processes import free_port, listening, program, wait_until
from tests.support.shipped import PASSWORD


class Nats(Server):
    """It speaks MQTT 3.1.1 only. `settings` are added to its configuration file."""

    def __init__(self, folder, settings=""):
        super().__init__(folder)
        config = folder / "nats.conf"
        config.write_text(
            f"server_name: test\nlisten: 127.0.0.1:{free_port()}\n"
            f'jetstream {{store_dir: "{folder}"}}\n'
            f"mqtt {{listen: 127.0.0.1:{self.port}}}\n{settings}\n"
        )
        self.command = [program("nats-server"), "-c", config]


class RabbitMq(Server):
    """It speaks MQTT 5 from version 3.13 on.

    Each user has the password `PASSWORD`, and may publish to the routing keys that match the
    regular expression given for it in `users`. Nobody may subscribe to those that begin with
    `unreadable`.
    """

    def __init__(self, folder, users, unreadable):
        super().__init__(folder)
        self.command = [program("rabbitmq-server")]
        self._epmd_command = [Path(self.command[0]).with_name("epmd")]
        self._epmd_port = free_port()
        (folder / "definitions.json").write_text(json.dumps(_definitions(users, unreadable)))
        (folder / "plugins").write_text("[rabbitmq_mqtt].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp = none\nmqtt.listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            f"distribution.listener.interface = 127.0.0.1\n"
            f"load_definitions = {folder}/definitions.json\n"
        )
        self.env = os.environ | {
            "HOME": str(folder),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self._epmd_port),
            "ERL_FLAGS": "-kernel inet_dist_use_interface {127,0,0,1} +sbwt none",
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOGS": "-",
        }

    def start(self):
        # Erlang would start its port mapper by itself, and leave it running.
        self._epmd = subprocess.Popen(self._epmd_command, env=self.env)
        wait_until(lambda: listening(self._epmd_port))
        super().start()

    def stop(self):
        super().stop()
        self._epmd.terminate()
        self._epmd.wait()


def _definitions(users, unreadable):
    salt = b"salt"
    hashed = base64.b64encode(salt + hashlib.sha256(salt + PASSWORD.encode()).digest()).decode()
    everything = dict.fromkeys(("configure", "write", "read"), ".*")
    return {
        "vhosts": [{"name": "/"}],
        "users": [{"name": user, "password_hash": hashed, "tags": []} for user in users],
        "permissions": [{"user": user, "vhost": "/", **everything} for user in users],
        "topic_permissions": [
            {
                "user": user,
                "vhost": "/",
                "exchange": "amq.topic",
                "write": keys,
                "read": f"^(?!{unreadable})",
            }
            for user, keys in users.items()
        ],
    }
