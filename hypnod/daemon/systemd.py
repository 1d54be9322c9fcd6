"""The service manager's notification protocol, as sd_notify(3) describes it."""

import logging
import os
import socket
import time
from typing import Final

from hypnod.daemon.logs import warn_rarely

STALLED_AFTER_S: Final = 60

log = logging.getLogger(__name__)


def notify(*assignments: str) -> None:
    """Does nothing outside a service."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # An abstract socket.
        address = f"\0{address[1:]}"
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.setblocking(False)
            manager.sendto("\n".join(assignments).encode(), address)
    except OSError as error:
        warn_rarely(log, "notify", "cannot notify the service manager: %s", error)


def notify_reloading() -> None:
    notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")


class Watchdog:
    """The systemd watchdog, which is fed only at the end of a step."""

    def __init__(self) -> None:
        ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self._timeout_s = int(os.environ.get("WATCHDOG_USEC", "0")) / 1e6 if ours else 0
        self.round_s = min(1.0, self._timeout_s / 4 or 1.0)
        """An idle daemon must still take a step this often."""
        self._fed_s = time.monotonic()
        self._told_s = float("-inf")

    @property
    def stalled(self) -> bool:
        return time.monotonic() - self._fed_s > STALLED_AFTER_S

    def feed(self) -> None:
        self._fed_s = time.monotonic()
        if self._timeout_s and self._fed_s - self._told_s >= self.round_s:
            self._told_s = self._fed_s
            notify("WATCHDOG=1")
