import io
import os
import re
import socket
import sys
from contextlib import ExitStack, suppress

import pytest
from rich.console import Console

from hypnod.daemon.terminal import NightView
from hypnod.store.nights import Night
from tests.support.nights import START, stage_message
from tests.support.processes import hypnod, wait_until


def test_the_demo_needs_no_terminal_and_no_default_port_and_opens_the_page(tmp_path):
    opened, browser = tmp_path / "opened", tmp_path / "browser"
    browser.write_text(f"#!{sys.executable}\nimport sys\nopen('{opened}', 'w').write(sys.argv[1])")
    browser.chmod(0o700)
    with ExitStack() as taken:
        for port in (1883, 9750):
            with suppress(OSError):
                taken.enter_context(socket.create_server(("127.0.0.1", port)))
        env = os.environ | {"DISPLAY": ":99", "BROWSER": str(browser)}
        demo = hypnod("demo", "--speed", 1e5, cwd=tmp_path, env=env)

    assert (demo.returncode, demo.stderr) == (0, "")
    assert "SIMULATED" in demo.stdout
    assert re.search(r"mosquitto_sub -h 127.0.0.1 -p (?!1883\b)\d+", demo.stdout)
    assert re.findall(r"^epoch +(\d+)", demo.stdout, re.MULTILINE) == [str(n) for n in range(360)]
    assert "C4-M1 flat" in demo.stdout
    assert "imputed: eeg" in demo.stdout
    page = re.search(r"ward page +(\S+)", demo.stdout)[1]
    assert wait_until(lambda: opened.exists() and opened.read_text()).startswith(page)
    assert {path.name for path in tmp_path.iterdir()} == {"opened", "browser"}


def test_the_demo_stages_a_real_excerpt(data):
    demo = hypnod(
        "demo", data / "slpdb-excerpts" / "slp01a_0128.hea", "--speed=1e4", "--no-browser"
    )

    assert (demo.returncode, demo.stderr) == (0, "")
    assert len(re.findall(r"^epoch +\d+ +\S+ +(W|N[123]|R) ", demo.stdout, re.MULTILINE)) == 19
    assert "simulated" not in demo.stdout.lower()


@pytest.mark.parametrize("arguments", [["absent.edf"], ["--speed", "0"], ["--speed", "nan"]])
def test_a_demo_that_cannot_run_says_why_in_one_line(arguments):
    demo = hypnod("demo", *arguments)

    assert (demo.returncode, demo.stdout, demo.stderr.count("\n")) == (1, "", 1)
    assert arguments[0] in demo.stderr


def test_the_live_view_shows_the_present_and_a_hypnogram_that_grows():
    night, view = Night("demo/1", "demo", START), NightView("a test", epochs=4)
    view.messages += [stage_message(night, 0, "W"), stage_message(night, 1, None)]
    views = {"eeg": "imputed", "ecg": "observed"}
    view.messages.append(stage_message(night, 2, "N2", sensors={"[red]C4": "flat"}, views=views))
    console = Console(file=io.StringIO(), width=54)
    console.print(view)

    rows = {line[2:12].strip(): line[12:-2] for line in console.file.getvalue().splitlines()}
    assert rows["stage"].startswith("N2 light sleep   confidence 80%")
    assert rows["sensors"].strip() == "[red]C4 flat"
    assert rows["W"] == "█" * 10 + " " * 30
    assert rows["N2"] == " " * 20 + "█" * 10 + " " * 10
    assert rows["imputed"] == rows["N2"].replace("█", "~")
