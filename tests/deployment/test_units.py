import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import program

UNITS = Path(__file__).parents[2] / "systemd"
NAMES = ["hypnod.service", "hypnod@1-2.service"]
SERIAL, BLUETOOTH = "serial-amplifier.conf", "bluetooth.conf"


def analyze(*arguments):
    command = [program("systemd-analyze"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def install(folder, name, drop_ins):
    """The unit in a folder of its own, starting a program that is there."""
    file = name.replace("1-2", "")
    text = (UNITS / file).read_text().replace("/opt/hypnod/bin/hypnod", sys.executable)
    (folder / file).write_text(text)
    (folder / f"{file}.d").mkdir()
    for drop_in in drop_ins:
        (folder / f"{file}.d" / drop_in).write_text((UNITS / drop_in).read_text())
    return folder / name


@pytest.mark.parametrize("drop_ins", [[], [SERIAL], [BLUETOOTH]])
@pytest.mark.parametrize("name", NAMES)
def test_systemd_accepts_the_unit_and_rates_it_at_most_2(tmp_path, name, drop_ins):
    unit = install(tmp_path, name, drop_ins)
    verified = analyze("verify", "--recursive-errors=no", unit)
    assert verified.returncode == 0, verified.stderr
    assert "hypnod" not in verified.stderr

    rated = analyze("security", "--offline=true", "--threshold=20", "--json=short", unit)
    assert rated.returncode == 0, rated.stdout
    checks = {check["json_field"]: check["set"] for check in json.loads(rated.stdout)}
    assert checks["PrivateDevices"] is (SERIAL not in drop_ins)
    # A drop-in adds its address family, and keeps those of D-Bus and the broker.
    assert checks["RestrictAddressFamilies_OTHER"] is (BLUETOOTH not in drop_ins)
    assert not checks["RestrictAddressFamilies_AF_UNIX"]
    assert not checks["RestrictAddressFamilies_AF_INET_INET6"]


def settings(name):
    return {line for line in (UNITS / name).read_text().splitlines() if not line.startswith("#")}


def test_the_template_differs_only_by_its_shard():
    plain, template = settings("hypnod.service"), settings("hypnod@.service")
    assert {line.split("=")[0] for line in plain ^ template} == {"Description", "ExecStart"}
    (start,) = (line for line in plain if line.startswith("ExecStart="))
    assert f"{start} --shard %I" in template


def test_a_reload_needs_no_program_beyond_the_shell():
    (line,) = (line for line in settings("hypnod.service") if line.startswith("ExecReload="))
    with subprocess.Popen(["sleep", "60"]) as service:
        command = shlex.split(line.removeprefix("ExecReload="))
        subprocess.run(command, env={"PATH": "/none", "MAINPID": str(service.pid)}, check=True)
    assert service.returncode == -signal.SIGHUP
