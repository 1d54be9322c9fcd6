"""A mocked BlueZ with heart-rate straps, on a D-Bus of its own, for the real bleak to talk to."""

import asyncio
import struct
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from hypnod.sources.bluetooth import MEASUREMENT, SERVICE
from tests.support.processes import program

ADAPTER = "/org/bluez/hci0"
DEVICE, CHARACTERISTIC = "org.bluez.Device1", "org.bluez.GattCharacteristic1"
CONFIG = """<busconfig><listen>unix:path={}</listen><auth>EXTERNAL</auth>
<policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
</policy></busconfig>"""


def measurement(*intervals_s, flags=0x16):
    """By default with contact, and an 8-bit rate."""
    head = bytes([flags]) + b"\x3c" + b"\0" * (flags & 1) + b"\x05\x01" * bool(flags & 8)
    return head + b"".join(struct.pack("<H", round(1024 * each)) for each in intervals_s)


class Bluez:
    def __init__(self):
        self.dbus = pytest.importorskip("dbus_fast")
        self.objects = {}
        self.advertising, self.notifying = set(), set()
        self.has_notified = set()
        self.needs_pairing, self.cannot_pair, self.paired = set(), set(), set()
        self.scanning = False
        self.loop = asyncio.new_event_loop()
        roles = ("as", ["central"])
        self._export(ADAPTER, "org.bluez.Adapter1", Powered=("b", True), Roles=roles)

    def add(self, address, name, rssi=-60, service=SERVICE):
        """Returns the device's path."""
        path = f"{ADAPTER}/dev_{address.replace(':', '_')}"
        texts = dict.fromkeys(("Name", "Alias"), ("s", name)) | {"Address": ("s", address)}
        flags = dict.fromkeys(("Connected", "ServicesResolved", "Paired"), ("b", False))
        where = {"Adapter": ("o", ADAPTER), "RSSI": ("n", rssi), "UUIDs": ("as", [service])}
        self._export(path, DEVICE, **texts, **flags, **where)
        gatt = f"{path}/service000e"
        self._export(gatt, "org.bluez.GattService1", UUID=("s", service), Device=("o", path))
        self._export(
            f"{gatt}/char000f",
            CHARACTERISTIC,
            UUID=("s", MEASUREMENT if service == SERVICE else service),
            Service=("o", gatt),
            Flags=("as", ["notify"]),
        )
        self.advertising.add(path)
        return path

    def notify(self, path, value):
        where = f"{path}/service000e/char000f"
        self.loop.call_soon_threadsafe(self._change, where, CHARACTERISTIC, "Value", "ay", value)

    def drop(self, path):
        """The strap goes out of range."""
        self.advertising.discard(path)
        self.notifying.discard(path)
        self.loop.call_soon_threadsafe(self._connect, path, False)

    async def serve(self, address):
        from dbus_fast.aio import MessageBus

        self.bus = await MessageBus(address).connect()
        self.bus.add_message_handler(self._answer)
        await self.bus.request_name("org.bluez")
        self._advertise()

    def _export(self, path, interface, **properties):
        self.objects[path] = {interface: {k: self.dbus.Variant(*v) for k, v in properties.items()}}

    def _change(self, path, interface, key, signature, value):
        changed = {key: self.dbus.Variant(signature, value)}
        self.objects[path][interface] |= changed
        signal = ("org.freedesktop.DBus.Properties", "PropertiesChanged", "sa{sv}as")
        self.bus.send(self.dbus.Message.new_signal(path, *signal, [interface, changed, []]))

    def _connect(self, path, connected):
        for key in "Connected", "ServicesResolved":
            self._change(path, DEVICE, key, "b", connected)

    def _advertise_once(self):
        for path in [*self.advertising] * self.scanning:
            self._change(path, DEVICE, "RSSI", "n", self.objects[path][DEVICE]["RSSI"].value)

    def _advertise(self):
        self._advertise_once()
        self.loop.call_later(0.05, self._advertise)

    def _answer(self, call):
        if call.message_type != self.dbus.MessageType.METHOD_CALL:
            return None
        match call.member:
            case "GetManagedObjects":
                return self.dbus.Message.new_method_return(call, "a{oa{sa{sv}}}", [self.objects])
            case "StartDiscovery" if self.scanning:
                return self.dbus.Message.new_error(call, "org.bluez.Error.InProgress", "busy")
            case "StartDiscovery" | "StopDiscovery":
                self.scanning = call.member == "StartDiscovery"
                # A scan of a fixed length then finds every device, however busy the machine is.
                self._advertise_once()
            case "Connect" | "Disconnect":
                self._connect(call.path, call.member == "Connect")
                self.notifying.discard(call.path)
            case "Pair" if call.path in self.cannot_pair:
                return self.dbus.Message.new_error(call, "org.bluez.Error.AuthenticationFailed", "")
            case "Pair":
                self.paired.add(call.path)
                self._change(call.path, DEVICE, "Paired", "b", True)
                self._connect(call.path, True)
            case "StartNotify" if call.path.rsplit("/", 2)[0] in self.needs_pairing - self.paired:
                return self.dbus.Message.new_error(
                    call, "org.bluez.Error.NotPermitted", "Not paired"
                )
            case "StartNotify":
                self.notifying.add(call.path.rsplit("/", 2)[0])
                self.has_notified |= self.notifying
        return self.dbus.Message.new_method_return(call)


@contextmanager
def mocked_bluez(monkeypatch):
    """Add the devices before the first scan. Child processes inherit the bus."""
    bluez, daemon = Bluez(), program("dbus-daemon")
    # The path of a Unix socket has to be short.
    with tempfile.TemporaryDirectory(prefix="hypnod-dbus-") as folder:
        config = Path(folder, "bus.conf")
        config.write_text(CONFIG.format(Path(folder, "bus")))
        command = [daemon, f"--config-file={config}", "--print-address", "--nofork"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as bus:
            thread = threading.Thread(target=bluez.loop.run_forever)
            try:
                address = bus.stdout.readline().strip()
                assert address
                monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", address)
                bluez.loop.run_until_complete(bluez.serve(address))
                thread.start()
                yield bluez
            finally:
                if thread.is_alive():
                    bluez.loop.call_soon_threadsafe(bluez.loop.stop)
                    thread.join()
                    bluez.bus.disconnect()
                    bluez.loop.run_until_complete(bluez.bus.wait_for_disconnect())
                bluez.loop.close()
                bus.terminate()
