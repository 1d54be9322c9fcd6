import io
import os
import re
import socket
import sys

import pytest
from rich.console import Console

from hypnod.daemon.terminal import NightView, epoch_line
from hypnod.store.nights import StoredNight
from hypnod.terms import GROUPS
from tests.support.nights import START, stage_message
from tests.support.processes import free_port, hypnod, wait_until


def test_the_demo_needs_no_terminal_avoids_a_taken_port_and_opens_the_page(tmp_path):
    opened, browser = tmp_path / "opened", tmp_path / "browser"
    browser.write_text(f"#!{sys.executable}\nimport sys\nopen('{opened}', 'w').write(sys.argv[1])")
    browser.chmod(0o700)
    http_port = free_port()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        env = os.environ | {"DISPLAY": ":99", "BROWSER": str(browser)}
        ports = ("--port", port, "--http-port", http_port)
        demo = hypnod("demo", "--speed", 1e5, *ports, cwd=tmp_path, env=env)

    free = re.search(r"mosquitto_sub -h 127.0.0.1 -p (\d+)", demo.stdout)[1]
    assert (demo.returncode, demo.stderr.count("\n")) == (0, 1)
    assert f"port {port} cannot be had, so the demo takes {free}" in demo.stderr
    assert "SIMULATED" in demo.stdout
    assert re.findall(r"^epoch +(\d+)", demo.stdout, re.MULTILINE) == [str(n) for n in range(360)]
    assert "no EEG  C4-M1: flat" in demo.stdout
    assert demo.stdout.count("unreliable") < 360 / 3
    assert "too ambiguous" not in demo.stdout
    assert "Total sleep" in demo.stdout.rpartition("epoch 359")[2]
    page = f"http://127.0.0.1:{http_port}/"
    assert page in demo.stdout
    assert wait_until(lambda: opened.exists() and opened.read_text()).startswith(page)
    assert {path.name for path in tmp_path.iterdir()} == {"opened", "browser"}


def test_the_demo_stages_a_real_excerpt(data):
    excerpt = data / "slpdb-excerpts" / "slp01a_0128.hea"
    ports = ("--port", free_port(), "--http-port", free_port())
    demo = hypnod("demo", excerpt, "--speed=1e4", "--no-browser", *ports)

    assert (demo.returncode, demo.stderr) == (0, "")
    labels = re.findall(r"^epoch +\d+ +\S+ +(\w+) ", demo.stdout, re.MULTILINE)
    assert sum(label in GROUPS for label in labels) >= 19
    assert "simulated" not in demo.stdout.lower()


@pytest.mark.parametrize("arguments", [["absent.edf"], ["--speed", "0"], ["--speed", "nan"]])
def test_a_demo_that_cannot_run_says_why_in_one_line(arguments):
    demo = hypnod("demo", *arguments)

    assert (demo.returncode, demo.stdout, demo.stderr.count("\n")) == (1, "", 1)
    assert arguments[0] in demo.stderr


def test_the_live_view_shows_the_present_and_a_hypnogram_that_grows():
    night, view = StoredNight("demo/1", "demo", START), NightView("a test", epochs=4)
    view.messages += [stage_message(night, 0, "W"), stage_message(night, 1, None)]
    views = {"eeg": "imputed", "ecg": "observed"}
    fields = {"label": "light", "sensors": {"[red]C4": "pops"}, "vitals": {"heart_rate_bpm": 58.2}}
    view.messages.append(stage_message(night, 2, "N2", views=views, **fields))
    console = Console(file=io.StringIO(), width=54)
    console.print(view)

    rows = {line[2:12].strip(): line[12:-2] for line in console.file.getvalue().splitlines()}
    assert rows["label"].strip() == "light Light sleep 85%   no EEG"
    assert rows["vitals"].strip() == "heart 58/min"
    assert rows["sensors"].strip() == "[red]C4: loose"
    assert rows["W"] == "█" * 10 + " " * 30
    assert rows["N1"] == rows["N2"] == " " * 20 + "░" * 10 + " " * 10
    assert rows["N3"].strip() == ""
    assert rows["no EEG"] == " " * 10 + "~" * 20 + " " * 10


def test_a_line_outlives_a_label_and_a_state_that_it_does_not_know():
    fields = {"label": "drowsy", "sensors": {"C4": "too_warm"}}
    line = epoch_line(stage_message(StoredNight("a/1", "a", START), 0, "N1", **fields))
    assert line.split()[3:] == ["unsure", "Unsure", "C4:", "too", "warm"]
