"""Real LSL outlets that are announced and looked for on loopback only.

liblsl has no setting for the address of an outlet's own data port, which it opens on all.
"""

import atexit
import functools
import os
import shutil
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.processes import free_port

PORTS = 24


@functools.cache
def confined_lsl():
    """pylsl. liblsl reads its settings once in a process, and a daemon inherits them."""
    first = free_port(PORTS + 1)
    config = Path(tempfile.mkdtemp(prefix="hypnod-lsl-")) / "lsl_api.cfg"
    atexit.register(shutil.rmtree, config.parent)
    config.write_text(
        f"[ports]\nIPv6 = disable\nMulticastPort = {first}\nBasePort = {first + 1}\n"
        f"PortRange = {PORTS}\n"
        "[multicast]\nResolveScope = machine\nMachineAddresses = {127.0.0.1}\n"
        "ListenAddress = 127.0.0.1\nInterfaces = {127.0.0.1}\n"
        f"[lab]\nKnownPeers = {{127.0.0.1}}\nSessionID = {uuid.uuid4().hex}\n"
        "[log]\nlevel = -2\n"
    )
    os.environ["LSLAPICFG"] = str(config)
    return pytest.importorskip("pylsl")


def described(
    name, kind, rate_hz, labels=(), unit="", *, source_id=None, count=None, form="double64"
):
    pylsl = confined_lsl()
    count = count or len(labels)
    source_id = name if source_id is None else source_id
    info = pylsl.StreamInfo(name, kind, count, rate_hz, form, source_id)
    channels = info.desc().append_child("channels")
    for label in labels:
        channel = channels.append_child("channel")
        channel.append_child_value("label", label).append_child_value("unit", unit)
    return info


def outlet(*arguments, **options):
    return confined_lsl().StreamOutlet(described(*arguments, **options), max_buffered=900)
