"""A Mosquitto that a test can stop and start."""

import getpass
import subprocess

from tests.support.processes import free_port, listening, program, wait_until


class Server:
    """A broker as a process. A subclass sets `command`, which has it listen on `port`."""

    env = None

    def __init__(self, folder):
        self.port = free_port()
        self.process = None
        folder.mkdir(parents=True, exist_ok=True)
        self.log = folder / "broker.log"

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=self.env)
        wait_until(lambda: listening(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Mosquitto(Server):
    def __init__(self, folder, settings="allow_anonymous true"):
        super().__init__(folder)
        self.config = folder / "mosquitto.conf"
        self.config.write_text(
            f"user {getpass.getuser()}\n"
            f"persistence_location {folder}/\n"
            f"listener {self.port} 127.0.0.1\n"
            f"{settings}\n"
        )
        self.command = [program("mosquitto"), "-c", self.config]
