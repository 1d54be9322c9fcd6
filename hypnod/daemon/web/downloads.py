"""A stored night's report and exports.

Another process makes them, so that plotting takes neither the daemon's memory nor its time.
"""

import asyncio
import os
import sys
import zoneinfo
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

from hypnod.errors import HypnodError

MEDIA_TYPES: Final = {
    "report.html": "text/html",
    "hypnogram.png": "image/png",
    "stages.csv": "text/csv",
    "stages.edf": "application/octet-stream",
    "stages.st": "application/octet-stream",
}
MAKE_S: Final = 120


async def make(state_dir: Path, night: str, name: str, zone: str) -> bytes:
    """`zone` is the viewer's time zone. If it is unknown, the daemon's is used."""
    environment = dict(os.environ)
    with suppress(zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        environment["TZ"] = zoneinfo.ZoneInfo(zone).key
    with TemporaryDirectory(prefix="hypnod-") as folder:
        path = Path(folder, name)
        command = (sys.executable, "-m", "hypnod", "download", state_dir, night, path)
        process = await asyncio.create_subprocess_exec(
            *command,
            env=environment,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            _, stderr = await asyncio.wait_for(process.communicate(), MAKE_S)
        except TimeoutError:
            raise HypnodError(f"it was not ready within {MAKE_S} s") from None
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise HypnodError(last_line.removeprefix("hypnod: ") or "its process was stopped")
        return await asyncio.to_thread(path.read_bytes)
