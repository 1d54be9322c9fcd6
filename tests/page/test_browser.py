"""The page in Chromium, served by the daemon as a process."""

import io
import re
import signal
import time

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.support.broker import Mosquitto
from tests.support.daemon import Daemon
from tests.support.nights import store_night
from tests.support.processes import program, wait_until
from tests.support.subscriber import Subscriber

OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
ACCOUNT = {"username": "nurse", "password": "open sesame"}
MARKUP = "<img src=x onerror=alert(1)>"
STAGE = re.compile(r"^(W|N1|N2|N3|R)$")
LEAD_OFF = {"view": "ecg", "from_min": 1, "to_min": 1000}
BEDS = {
    "bed-3": {"sources": [{"type": "simulated", "speed": 60, "lead_offs": [LEAD_OFF]}]},
    "constructor": {"sources": [{"type": "mqtt"}], "sensors": {MARKUP: "eeg"}},
    **{f"spare-{number}": {"sources": [{"type": "mqtt"}]} for number in range(20)},
}
IMPUTED = {"stage": "N2", "views": {"eeg": "imputed", "ecg": "observed", "resp": "observed"}}
EARLIER = [*["W"] * 10, *[IMPUTED] * 20, *[None] * 10, *[{"stage": "R", "reliable": False}] * 40]


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def daemon(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (folder / "password").write_text(ACCOUNT["password"])
    store_night(folder / "state", EARLIER, bed="bed-3")
    http = {"username": ACCOUNT["username"], "password_file": "password"}
    with (
        Mosquitto(folder / "broker") as broker,
        Daemon(folder, broker.port, BEDS, http=http) as run,
    ):
        yield run


@pytest.fixture
def page(browser, daemon):
    """Fails the test on a script error, a breach of the CSP or a request to anywhere else."""
    home, faults = f"http://127.0.0.1:{daemon.http_port}/", []
    options = {"base_url": home, "locale": "en-GB", "timezone_id": "Europe/Berlin"}
    with browser.new_context(http_credentials=ACCOUNT, **options) as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(home) or faults.append(sent.url))
        yield page
    assert faults == []


def card(page, bed):
    return page.locator(f".card[href='#/{bed}']")


def extent(page, selector):
    return page.evaluate(
        "(s) => { const b = document.querySelector(s).getBBox(); return [b.x, b.x + b.width]; }",
        selector,
    )


def test_all_beds_show_at_a_glance(page):
    page.goto("/")
    bed = card(page, "bed-3")
    expect(page.locator("#needs")).to_contain_text(re.compile(r"bed-3: ECG lead off for .*\d+ min"))
    expect(bed.locator(".code")).to_have_text(STAGE)
    for words in (r"\d+% sure", r"\d+ s ago", "simulated", "✕ ECG (flat|railed)", "ECG imputed"):
        expect(bed).to_contain_text(re.compile(words))
    expect(card(page, "spare-0")).to_contain_text("Waiting for signal")
    expect(page.locator(".card:visible")).to_have_count(len(BEDS))
    page.get_by_label("Find a bed").fill("BED-3")
    expect(page.locator(".card:visible")).to_have_count(1)


def test_one_bed_grows_by_push(page):
    page.goto("/")
    card(page, "bed-3").click()
    expect(page.locator("#night-title")).to_contain_text("This night")
    expect(page.locator("#signals .signal")).to_have_count(3)
    expect(page.locator("#ranking")).to_contain_text("in use")
    wait_until(lambda: extent(page, ".imputed.ecg")[1] > 0)
    assert len(page.locator(".signal path").first.get_attribute("d")) > 1000
    line = page.locator("#hypnogram .line")
    expect(line).not_to_have_attribute("d", line.get_attribute("d"))


def test_an_earlier_night_is_drawn_with_its_marks_in_place(page):
    page.goto("/#/bed-3")
    page.locator("#nights a", has_text="2 Mar").click()
    expect(page.locator("#night-title")).to_have_text(re.compile("2 Mar, from 00:00"))
    expect(page.locator("#night-sum")).to_have_text("30 min asleep in 40 min")
    left, right = extent(page, "#hypnogram .line")

    def epochs(selector):
        return [round(80 * (x - left) / (right - left)) for x in extent(page, selector)]

    assert epochs("#hypnogram .W") == [0, 10]
    assert epochs("#hypnogram .N2") == epochs(".imputed.eeg") == [10, 30]
    assert epochs("#marks .unreliable") == [40, 80]
    assert page.locator("#hypnogram .line").get_attribute("d").count("M") == 2
    page.locator("#chart").hover(position={"x": left + (right - left) * 11.5 / 80, "y": 50})
    expect(page.locator("#readout")).to_have_text(re.compile("00:05:30 · N2 .*N2 80%.*EEG imputed"))


def test_names_stay_text(page, daemon):
    page.goto("/#/constructor")
    block = {"t": time.time() - 100, "fs": 100, "unit": "uV", "samples": [0] * 10_000}
    with Subscriber(daemon.settings["mqtt"]["port"]) as device:
        topic = f"constructor/signal/{MARKUP}"
        wait_until(lambda: device.last("status").get("live"))
        device.publish(topic, block)
    expect(page.locator("#signals")).to_contain_text(f"✕ {MARKUP}")
    page.goto(f"/#/{MARKUP}")
    expect(page.locator("#unknown")).to_have_text(f"There is no bed called {MARKUP} here.")
    expect(page.locator("main img")).to_have_count(0)


@pytest.mark.parametrize(("path", "part"), [("/", ".card .chip"), ("/#/bed-3", ".signal")])
def test_it_fits_a_phone_and_is_dark(page, path, part):
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(path)
    page.wait_for_selector(part)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    light = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("L"))
    assert light.mean() < 35
    assert light.max() < 210


def test_nothing_is_served_without_the_password(daemon):
    paths = ("/", "/static/main.js", "/api/beds", "/api/beds/bed-3/signals", "/api/stream")
    assert {daemon.get(path)[0] for path in paths} == {401}


def test_a_frozen_or_dead_daemon_is_shown_and_its_return_too(page, daemon):
    page.goto("/")
    stage, alert = card(page, "bed-3").locator(".code"), page.get_by_role("alert")
    expect(stage).to_have_text(STAGE)
    daemon.process.send_signal(signal.SIGSTOP)
    expect(alert).to_contain_text("No connection to hypnod since")
    expect(stage).to_have_text("–")
    daemon.process.send_signal(signal.SIGCONT)
    expect(stage).to_have_text(STAGE)

    # With the page's timers stopped, only the closed connection can tell it.
    page.evaluate(
        "for (let id = setTimeout(() => {}); id; id--) clearTimeout(id); setTimeout = () => 0"
    )
    daemon.kill()
    expect(alert).to_be_visible()
    daemon.start()
    page.reload()
    expect(stage).to_have_text(STAGE)
