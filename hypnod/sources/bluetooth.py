"""A chest strap with Bluetooth's standard Heart Rate Service."""

import asyncio
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Final

from hypnod.config.sources import BluetoothSettings
from hypnod.errors import HypnodError
from hypnod.extras import import_extra
from hypnod.formats.text import printable
from hypnod.sources.intervals import BeatClock
from hypnod.sources.source import Deliveries, Reconnecting, Wiring

SERVICE: Final = "0000180d-0000-1000-8000-00805f9b34fb"
MEASUREMENT: Final = "00002a37-0000-1000-8000-00805f9b34fb"

_SCAN_S: Final = 10.0
_CONNECT_S: Final = 30.0
_SILENCE_S: Final = 10.0
_WITHOUT_INTERVALS: Final = 15
# The bits of a measurement's first byte.
_WIDE_RATE, _CONTACT, _SENSES_CONTACT, _ENERGY, _INTERVALS = (1 << bit for bit in range(5))

# BlueZ allows a program one scan at a time.
_scanning: Final = asyncio.Lock()


@dataclass(frozen=True, slots=True)
class Strap:
    address: str
    name: str
    rssi_dbm: int


async def find_straps(seconds: float) -> list[Strap]:
    """The straps that advertise within this time, the strongest first."""
    with _translated_errors():
        found = await _bleak().BleakScanner.discover(
            seconds, service_uuids=[SERVICE], return_adv=True
        )
    straps = (
        Strap(device.address, _name(advert), advert.rssi) for device, advert in found.values()
    )
    return sorted(straps, key=lambda strap: -strap.rssi_dbm)


def intervals_in(measurement: bytes) -> list[float] | None:
    """The RR intervals in seconds, or None if the strap says that it is off the skin."""
    flags = measurement[0] if measurement else 0
    if flags & _SENSES_CONTACT and not flags & _CONTACT:
        return None
    rest = measurement[2 + bool(flags & _WIDE_RATE) + 2 * bool(flags & _ENERGY) :]
    if not flags & _INTERVALS or len(rest) % 2:
        return []
    return [ticks / 1024 for (ticks,) in struct.iter_unpack("<H", rest)]


class Bluetooth(Reconnecting):
    def __init__(self, settings: BluetoothSettings, wiring: Wiring) -> None:
        self._settings = settings
        self._clock = BeatClock("RR")
        self._pairs = False
        """Some straps send only when paired, and others refuse to pair. So after a connection
        that brought no measurement, the next one tries the other way."""

    def identity(self) -> str:
        return self._settings.model_dump_json()

    def check(self) -> list[str]:
        _bleak()
        return []

    async def connection(self) -> Deliveries:
        # The queue holds each measurement with its time of arrival, and None at the end.
        heard: asyncio.Queue[tuple[bytes, float] | None] = asyncio.Queue()
        with _translated_errors():
            device = await self._find()
            pairs, self._pairs = self._pairs, not self._pairs
            async with _bleak().BleakClient(
                device, lambda _: heard.put_nowait(None), timeout=_CONNECT_S, pair=pairs
            ) as client:
                await asyncio.wait_for(
                    client.start_notify(
                        MEASUREMENT, lambda _, data: heard.put_nowait((bytes(data), time.time()))
                    ),
                    _CONNECT_S,
                )
                empty = 0
                while notified := await asyncio.wait_for(heard.get(), _SILENCE_S):
                    self._pairs = pairs
                    intervals_s = intervals_in(notified[0])
                    empty = 0 if intervals_s else empty + 1
                    if intervals_s is None:
                        self.trouble = "the strap has no contact with the skin"
                    elif empty >= _WITHOUT_INTERVALS:
                        self.trouble = "the strap sends a heart rate but no RR intervals"
                    for delivery in self._clock.add(intervals_s or (), notified[1]):
                        yield delivery
        raise HypnodError("the strap has disconnected")

    async def _find(self) -> Any:
        def is_ours(device: Any, advert: Any) -> bool:
            pairs = (self._settings.address, device.address), (self._settings.name, _name(advert))
            return all((wanted or seen).casefold() == seen.casefold() for wanted, seen in pairs)

        async with _scanning:
            device = await _bleak().BleakScanner.find_device_by_filter(is_ours, _SCAN_S)
        if device is None:
            raise HypnodError("the strap is not found: is it worn, in range, and not in other use?")
        return device


def _name(advert: Any) -> str:
    """Any passer-by can advertise a name, and it is printed on a terminal."""
    return printable(advert.local_name or "", "")


def _bleak() -> Any:
    return import_extra("bleak", "bluetooth", "a chest strap")


@contextmanager
def _translated_errors() -> Iterator[None]:
    errors = import_extra("bleak.exc", "bluetooth", "a chest strap")
    try:
        yield
    except TimeoutError:
        raise HypnodError("the strap does not answer") from None
    except errors.BleakCharacteristicNotFoundError:
        raise HypnodError("the device has no Heart Rate Service") from None
    except errors.BleakBluetoothNotAvailableError as error:
        raise HypnodError(f"Bluetooth: {error.args[0]}") from None
    except errors.BleakError as error:
        raise HypnodError(f"Bluetooth: {error}") from None
    except (OSError, EOFError):
        raise HypnodError("Bluetooth cannot be reached: are D-Bus and BlueZ running?") from None
