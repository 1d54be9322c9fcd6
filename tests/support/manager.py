"""The service manager's end of the notification socket."""

import socket
import tempfile
import threading
from pathlib import Path


class Manager:
    def __init__(self, watchdog_s=0.4):
        # A socket's path has room for about 100 bytes, which a test's folder may exceed.
        self._folder = tempfile.TemporaryDirectory()
        self._path = str(Path(self._folder.name, "notify"))
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(self._path)
        self._thread = threading.Thread(target=self._listen)
        self.env = {"NOTIFY_SOCKET": self._path, "WATCHDOG_USEC": str(round(watchdog_s * 1e6))}
        self.heard = []

    def _listen(self):
        while datagram := self._socket.recv(4096):
            self.heard += datagram.decode().split("\n")

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._socket.sendto(b"", self._path)
        self._thread.join()
        self._socket.close()
        self._folder.cleanup()
