"""The key that keeps a page private, and the links that sign a browser in with it."""

import hmac
import ipaddress
import logging
import os
import secrets
import sys
import threading
import time
import webbrowser
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Final

from yarl import URL

KEY_FILE: Final = "http.key"
TICKET_S: Final = 120
"""How long a browser is given to start and use its ticket."""

log = logging.getLogger(__name__)


def new_key() -> str:
    return secrets.token_hex(24)


def read_key(state_dir: Path) -> str:
    """The stored key, which is empty if the file is. Raises `OSError`."""
    return (state_dir / KEY_FILE).read_text(encoding="ascii", errors="ignore").strip()


def stored_key(state_dir: Path) -> str:
    """The key in `state_dir`, which is made if there is none.

    A folder that cannot be written must not stop staging, so the key then lasts for one run.
    """
    with suppress(OSError):
        if key := read_key(state_dir):
            return key
        (state_dir / KEY_FILE).unlink()
    try:
        # Shards start together. The first to link its file wins, and none sees half a key.
        with NamedTemporaryFile("w", dir=state_dir, prefix=".key") as file:
            print(new_key(), file=file, flush=True)
            with suppress(FileExistsError):
                os.link(file.name, state_dir / KEY_FILE)
        return read_key(state_dir) or new_key()
    except OSError as error:
        log.warning("the page's key cannot be stored, so `hypnod open` will not work: %s", error)
        return new_key()


def signature(key: str, text: str) -> str:
    return hmac.new(key.encode(), text.encode(errors="replace"), "sha256").hexdigest()


def ticket(key: str, port: int, expires_s: int) -> str:
    """Stands in for the key once, at one server, until it expires."""
    return f"{expires_s}.{signature(key, f'ticket {port} {expires_s}')}"


def page_link(host: str, port: int, key: str | None, path: str = "/") -> str:
    """`path` may have a query and a fragment."""
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_unspecified:
            host = "localhost"
    url = URL.build(scheme="http", host=host, port=port).join(URL(path))
    return str(url.update_query(key=key) if key else url)


def open_browser(link: str) -> threading.Thread | None:
    """Open a link if there is a display. Some browsers keep the thread until they are closed.

    Every user of a machine can read a browser's command line, so it gets a ticket and not the key.
    """
    # Without a display, `webbrowser` would start a text browser in this terminal.
    if sys.platform != "darwin" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        return None
    url = URL(link)
    if key := url.query.get("key"):
        url = url.update_query(key=ticket(key, url.port or 80, int(time.time()) + TICKET_S))
    thread = threading.Thread(target=webbrowser.open, args=(str(url),), daemon=True)
    thread.start()
    return thread
