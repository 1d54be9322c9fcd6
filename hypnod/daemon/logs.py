"""Logs on stderr: with priorities for the journal, and with times for anything else."""

import logging
import math
import os
import sys
import time
from collections.abc import Hashable
from typing import Final

QUIET_S: Final = 60

_PRIORITIES: Final = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3, "CRITICAL": 2}
_last_logged: dict[Hashable, tuple[float, int]] = {}


class _JournalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        priority = _PRIORITIES[record.levelname]
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


def to_the_journal() -> bool:
    """Whether stderr is the journal. JOURNAL_STREAM is inherited, so it must name our stderr."""
    stream = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def log_link(log: logging.Logger, link: str) -> None:
    """Log the page's address. A service's log omits the key, since others may read it."""
    if to_the_journal() or "NOTIFY_SOCKET" in os.environ:
        log.info("`hypnod open` gives the link to the ward page")
    else:
        log.info("the ward page is at %s", link)


def start_logging(level: int = logging.INFO, handler: logging.Handler | None = None) -> None:
    if handler is None:
        handler = logging.StreamHandler()
        timed = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z")
        handler.setFormatter(_JournalFormatter() if to_the_journal() else timed)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    # Print no traceback when the log itself cannot be written, as on a full disk.
    logging.raiseExceptions = False
    logging.getLogger("hypnod").setLevel(level)
    # These log every bad packet, so a client could flood the log.
    for library in ("amqtt", "transitions", "mqtt"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    logging.getLogger("aiohttp.server").addFilter(lambda _: _due("http") is not None)


def _due(key: Hashable) -> int | None:
    """None if this key was logged recently. Otherwise how many lines were suppressed since."""
    now_s = time.monotonic()
    logged_s, suppressed = _last_logged.get(key, (-math.inf, 0))
    if now_s - logged_s < QUIET_S:
        _last_logged[key] = logged_s, suppressed + 1
        return None
    _last_logged[key] = now_s, 0
    return suppressed


def warn_rarely(
    log: logging.Logger,
    key: Hashable,
    text: str,
    *values: object,
    level: int = logging.WARNING,
    exc_info: bool = False,
) -> None:
    """Log once a minute at most for each key. Keys must come from a bounded set."""
    if (held := _due(key)) is not None:
        more = f" (and {held} more since the last such line)" if held else ""
        log.log(level, text + more, *values, exc_info=exc_info)


def log_fault(log: logging.Logger, bed: str, where: str) -> None:
    """Log the exception being handled, once a minute at most for each bed and place."""
    text = "%s: a fault in hypnod"
    warn_rarely(log, (bed, where), text, bed, level=logging.ERROR, exc_info=True)
