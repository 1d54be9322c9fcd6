"""A stored night in hindsight, which the store keeps once the night has ended.

Restaging takes most of a report's time. What is kept is only a shortcut: its key covers all that
it was made from, it is in no backup, and it is deleted with its night.
"""

import hashlib
import sqlite3
import zlib
from contextlib import suppress
from importlib.metadata import version
from typing import Final

from safetensors import SafetensorError

from hypnod.messages import StageMessage
from hypnod.pipeline.hindsight import Hindsight
from hypnod.store.night import StoredNight
from hypnod.store.nights import NIGHT_KEY, Store

LEAST_KEPT_EPOCHS: Final = 120
"""A shorter night is not cached, since restaging it is quick."""
_VERSION: Final = version("hypnod").encode()


class DamagedModelError(Exception):
    """The store's copy of a night's model cannot be used."""


def in_hindsight(store: Store, night: StoredNight) -> list[StageMessage] | None:
    """The night's messages, in order. None if its model had no hindsight."""
    if not (model := store.hindsight(night)):
        return None
    payloads = store.payloads(night.id)
    key = hashlib.sha256(b"\0".join([_VERSION, model, "\n".join(payloads).encode()])).digest()
    if kept := _kept(store, night, key):
        return kept
    messages = list(map(StageMessage.model_validate_json, payloads))
    try:
        restaged = Hindsight.load(model).restage(messages, store.spectra(night.id))
    except (SafetensorError, KeyError, ValueError) as error:
        raise DamagedModelError from error
    if night.end and len(restaged) >= LEAST_KEPT_EPOCHS:
        _keep(store, night, key, restaged)
    return restaged


def _kept(store: Store, night: StoredNight, key: bytes) -> list[StageMessage] | None:
    select = f"SELECT messages FROM restaged WHERE night = {NIGHT_KEY} AND key = ?"
    with suppress(sqlite3.Error, zlib.error, TypeError, ValueError):
        for (packed,) in store.connection.execute(select, (night.id, key)).fetchall():
            return list(map(StageMessage.model_validate_json, zlib.decompress(packed).splitlines()))
    return None


def _keep(store: Store, night: StoredNight, key: bytes, messages: list[StageMessage]) -> None:
    lines = "\n".join(message.model_dump_json(exclude_unset=True) for message in messages)
    insert = "INSERT OR REPLACE INTO restaged SELECT key, ?, ? FROM nights WHERE id = ?"
    # A store that is read-only, busy or on a full disk gives the same report, only more slowly.
    with suppress(sqlite3.Error):
        store.connection.execute(insert, (key, zlib.compress(lines.encode(), 1), night.id))
