"""`hypnod run` as a process."""

import json
import os
import signal
import subprocess
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import HYPNOD, free_port, listening, wait_until


class Daemon:
    """`settings` are the file's top-level keys; `mqtt` and `http` add to the ports set here."""

    def __init__(self, folder, broker_port, beds, *, arguments=(), env=None, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.config, self.state_dir = folder / "hypnod.yaml", folder / "state"
        self.log_file = folder / "hypnod.log"
        self.command = [*HYPNOD, "run", self.config, *arguments]
        self.env = os.environ | (env or {})
        self.settings = settings | {
            "mqtt": {"port": broker_port} | settings.get("mqtt", {}),
            "http": {"port": free_port()} | settings.get("http", {}),
            "beds": beds,
        }
        self.http_port = self.settings["http"]["port"]
        self.headers = {}
        self.process = None
        self.configure()

    def configure(self, **settings):
        """Write the file, with some top-level keys replaced. JSON is YAML."""
        self.settings |= settings
        self.config.write_text(json.dumps(self.settings, indent=1, default=str))

    def launch(self):
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(self.command, stderr=log, env=self.env)

    def start(self):
        """Return once it serves HTTP, or has already replayed everything."""
        self.launch()
        wait_until(lambda: listening(self.http_port) or self.process.poll() is not None)
        # One that has only files to play may have been ready and ended between two polls.
        assert not self.process.poll() or "ready: beds" in self.log, self.log

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """SIGTERM; returns the exit code."""
        self.process.terminate()
        return self.wait()

    def wait(self):
        return self.process.wait(120)

    @property
    def log(self):
        return self.log_file.read_text()

    @property
    def key(self):
        """The page's, or nothing if the daemon has made none."""
        path = self.state_dir / "http.key"
        return path.read_text().strip() if path.exists() else ""

    def get(self, path):
        """The status and the body."""
        url = f"http://127.0.0.1:{self.http_port}{path}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        headers = self.headers or {"Authorization": f"Bearer {self.key}"}
        try:
            response = opener.open(urllib.request.Request(url, headers=headers), timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode()

    def metric(self, name, **labels):
        """The sum of a metric's series that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, failure, *_):
        self.kill()
        if failure:
            print(self.log)
