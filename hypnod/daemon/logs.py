"""Logs on stderr: with priorities for the journal, and with times for anything else."""

import logging
import os
import sys
import time
from collections.abc import Hashable
from typing import Final

QUIET_S: Final = 60

_PRIORITIES: Final = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3, "CRITICAL": 2}
_said: dict[Hashable, tuple[float, int]] = {}


class _JournalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        priority = _PRIORITIES[record.levelname]
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


def to_the_journal() -> bool:
    """The variable is inherited, so it counts only if it names our own stderr."""
    stream = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def start_logging(level: int = logging.INFO, handler: logging.Handler | None = None) -> None:
    if handler is None:
        handler = logging.StreamHandler()
        timed = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z")
        handler.setFormatter(_JournalFormatter() if to_the_journal() else timed)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    # A log that cannot be written, on a full disk, is no reason to fill it with tracebacks.
    logging.raiseExceptions = False
    logging.getLogger("hypnod").setLevel(level)
    # These report their peers' mistakes, at a rate that the peers choose.
    for library in ("amqtt", "transitions", "mqtt"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    logging.getLogger("aiohttp.server").addFilter(lambda _: _due("http") is not None)


def _due(key: Hashable) -> int | None:
    """How often this has been held back since it was last said, or None to hold it back again."""
    now_s = time.monotonic()
    said_s, held = _said.get(key, (-QUIET_S + now_s, 0))
    due = said_s <= -QUIET_S + now_s
    _said[key] = (now_s, 0) if due else (said_s, held + 1)
    return held if due else None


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
