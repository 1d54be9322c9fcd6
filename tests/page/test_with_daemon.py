"""The page in Chromium, served by the daemon as a process."""

import re
import signal
import subprocess
import threading
import time
from contextlib import suppress

import pytest
from playwright.sync_api import Error, expect

from tests.support.broker import Mosquitto
from tests.support.daemon import Daemon
from tests.support.processes import HYPNOD, free_port, listening, wait_until
from tests.support.subscriber import Subscriber

LEAD_OFF = {"view": "ecg", "from_min": 1, "to_min": 1000}
BEDS = {
    "ward-2": {"sources": [{"type": "simulated", "speed": 60, "lead_offs": [LEAD_OFF]}]},
    "ward-10": {"sources": [{"type": "mqtt"}], "sensors": {"F4-M1": "eeg"}},
    "absent": {"sources": [{"type": "replay", "path": "Jane Doe.edf"}]},
}
STAGED = re.compile(r"Awake|Dozing|sleep|Unsure")


@pytest.fixture(scope="module")
def daemon(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (folder / "password").write_text("open sesame")
    http = {"username": "nurse", "password_file": "password"}
    with (
        Mosquitto(folder / "broker") as broker,
        Daemon(folder, broker.port, BEDS, http=http) as run,
    ):
        yield run


@pytest.fixture
def prompts():
    """The address of each request for which the browser has asked for a password."""
    return []


@pytest.fixture
def page(visit, daemon, prompts):
    """Someone types the present password into each of the browser's own prompts."""
    page = visit(f"http://127.0.0.1:{daemon.http_port}/")
    session = page.context.new_cdp_session(page)

    def answer(event):
        prompts.append(event["request"]["url"])
        password = daemon.config.with_name("password").read_text()
        typed = {"response": "ProvideCredentials", "username": "nurse", "password": password}
        reply = {"requestId": event["requestId"], "authChallengeResponse": typed}
        session.send("Fetch.continueWithAuth", reply)

    def let_pass(event):
        with suppress(Error):
            session.send("Fetch.continueRequest", {"requestId": event["requestId"]})

    session.on("Fetch.authRequired", answer)
    session.on("Fetch.requestPaused", let_pass)
    session.send("Fetch.enable", {"handleAuthRequests": True})
    return page


def card(page, bed):
    return page.locator(f".card[href='#/{bed}']")


def test_each_fault_is_named_with_its_cause(page, daemon):
    page.goto("/")
    expect(page.locator(".card .name b")).to_have_text(list(BEDS))
    expect(card(page, "ward-2")).to_contain_text(STAGED)
    needs = page.locator("#needs")
    expect(needs).to_contain_text(re.compile("ward-2 ECG: (flat|off scale) since"))
    expect(needs).to_contain_text(re.compile("absent .*no such file", re.IGNORECASE))
    expect(needs).not_to_contain_text("Jane")
    block = {"t": time.time(), "fs": 100, "unit": "counts", "samples": [0] * 100}
    with Subscriber(daemon.settings["mqtt"]["port"]) as device:
        wait_until(lambda: device.last("status").get("live"))
        for name in ("ECG", "ch1"):
            device.publish(f"ward-10/signal/{name}", block)
    expect(needs).to_contain_text(re.compile("ECG: refused.*'counts'.*units:.*ch1.*sensors:"))
    card(page, "ward-10").click()
    expect(page.locator(".chip")).to_have_text(
        ["✕ F4-M1: no data", "✕ ECG: refused", "✕ ch1: refused"]
    )


def test_a_night_is_marked_parted_and_reported_from_the_page(page):
    page.goto("/#/ward-2")
    expect(page.locator("#night-title")).to_contain_text("This night")
    expect(page.locator("#ranking")).to_contain_text("in use")
    page.get_by_role("button", name="Lights off").click()
    expect(page.locator("#marks")).to_have_text("Lights off")
    expect(page.locator("#night-sum")).to_contain_text(re.compile(r"([3-9]|\d\d) min"))
    page.get_by_role("button", name="New sleeper").click()
    page.get_by_role("button", name="Start a new night").click()
    expect(page.locator("#nights a")).to_have_count(2)
    expect(page.locator("#marks")).to_be_empty()
    page.locator("#nights a").last.click()
    expect(page.locator("#marks")).to_have_text("Lights off")
    with page.expect_download() as download:
        page.get_by_label("Download CSV").click()
    assert download.value.suggested_filename.startswith("ward-2_")
    assert "label" in download.value.path().read_text().partition("\n")[0]


def test_a_changed_password_clears_the_screen_and_asks_again(page, daemon, prompts):
    page.goto("/")
    expect(card(page, "ward-2")).to_contain_text(STAGED)
    daemon.config.with_name("password").write_text("another")
    daemon.reload()
    expect(page.get_by_role("heading", name="Signed out")).to_be_visible()
    assert ("ward-2" not in page.content(), len(prompts)) == (True, 1)
    page.get_by_role("button", name="Sign in").click()
    expect(card(page, "ward-2")).to_contain_text(STAGED)
    assert len(prompts) == 2


def test_a_frozen_or_dead_daemon_is_shown_and_its_return_too(page, daemon):
    page.goto("/")
    bed, alert = card(page, "ward-2"), page.get_by_role("alert")
    expect(bed).to_contain_text(STAGED)
    daemon.process.send_signal(signal.SIGSTOP)
    expect(alert).to_contain_text("No connection to hypnod since")
    expect(bed).to_contain_text("Unknown")
    daemon.process.send_signal(signal.SIGCONT)
    expect(bed).to_contain_text(STAGED)
    daemon.kill()
    expect(alert).to_contain_text("No connection to hypnod since")
    daemon.start()
    expect(bed).to_contain_text(STAGED)


def test_the_demo_ends_on_the_nights_report(visit):
    port = free_port()
    ports = ["--port", str(free_port()), "--http-port", str(port)]
    command = [*HYPNOD, "demo", "--no-browser", "--speed", "300", *ports]
    page = visit(f"http://127.0.0.1:{port}/", (390, 720))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            link = next(line for line in demo.stdout if "ward page" in line).split()[-1]
            threading.Thread(target=demo.stdout.read).start()
            wait_until(lambda: listening(port))
            page.goto(f"{link}#/demo")
            expect(page.locator("#night-sum")).to_contain_text("asleep")
        finally:
            demo.terminate()
        expect(page.get_by_role("heading", level=1)).to_contain_text("Sleep report")
    assert demo.returncode == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390
