"""The page in Chromium, on a ward that the tests feed."""

import io
import re
import time
from datetime import timedelta
from urllib.parse import unquote

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from PIL import Image
from playwright.sync_api import expect

from hypnod.daemon.web import routes
from hypnod.sensors.signals import Sensor
from hypnod.store.nights import open_store
from tests.page.scene import NO_BROKER, NO_EEG, Scene, full_ward, labelled
from tests.support.nights import START, store_night

PHONE, LAPTOP = (390, 720), (1366, 650)
both_sizes = pytest.mark.parametrize("size", [PHONE, LAPTOP], ids=["phone", "laptop"])
MARKUP = "<img src=x onerror=alert(1)>"
DUSK = START - timedelta(days=1)
EARLIER = [
    *[labelled("W")] * 120,
    *[labelled("NREM", **NO_EEG)] * 240,
    *[labelled(None)] * 120,
    *[labelled("R", reliable=False)] * 480,
]


@pytest.fixture
def scene():
    return full_ward()


@pytest.fixture
def home(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "FRAME_S", 0.2)
    store_night(tmp_path, [labelled("N2")] * 2, end=None)
    with scene.served(tmp_path) as url:
        yield url


@pytest.fixture
def earlier(home, tmp_path):
    marks = {"lights_off": DUSK + timedelta(hours=1), "lights_on": DUSK + timedelta(hours=7)}
    return store_night(tmp_path, EARLIER, start=DUSK, **marks)


def card(page, bed):
    return page.locator(f".card[href='#/{bed}']")


def boxes(page, selector):
    script = "(nodes) => nodes.map((node) => node.getBoundingClientRect().toJSON())"
    return page.locator(selector).evaluate_all(script)


def in_view(page, selector, count):
    size, found = page.viewport_size, boxes(page, selector)
    assert len(found) == count
    for box in found:
        assert 0 <= box["top"] < box["bottom"] <= size["height"]
        assert 0 <= box["left"] < box["right"] <= size["width"]


def accessible(page):
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()


@both_sizes
def test_twelve_beds_and_all_that_need_a_hand_show_at_once_and_none_moves(visit, home, scene, size):
    page = visit(home, size)
    page.goto("/")
    expect(page.locator("#census")).to_have_text(
        "12 beds · 6 asleep · 1 awake · 1 unsure · 4 no stage"
    )
    expect(page.locator(".card .name")).to_have_text(list(scene.ward.beds))
    for bed, words in {
        "bed-1": r"Light sleep.*Heart\s+62.*Breathing\s+14.*SpO₂\s+96",
        "bed-3": r"Asleep\s*No EEG",
        "bed-6": "Breathing pause 42 s",
        "bed-8": "Catching up, 2 h 13 min behind",
        "bed-9": "No signal since 00:00",
        "bed-10": "Messages refused",
    }.items():
        expect(card(page, bed)).to_contain_text(re.compile(words, re.S), use_inner_text=True)
    expect(page.locator("#needs li").first).to_contain_text("bed-6 Breathing pause")
    expect(page.locator("#needs")).to_contain_text("bed-4 F4-M1: no data")
    expect(page.locator("#needs")).to_contain_text("'counts', which is no voltage")
    cut_short = "(nodes) => nodes.filter((node) => node.scrollWidth > node.clientWidth).length"
    assert page.locator(".card .words > *, .card .name").evaluate_all(cut_short) == 0
    accessible(page)
    light = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("L"))
    assert (light.mean() < 45, light.max() < 210) == (True, True)

    places = boxes(page, ".card")
    with scene.held():
        scene.report(NO_BROKER)
        for bed in scene.ward.beds:
            scene.ward.trouble(bed, "source", "the amplifier is unplugged " * 4, "Plug it in.")
    expect(page.get_by_role("alert")).to_have_text("▲ The MQTT broker is unreachable")
    assert boxes(page, ".card") == places
    in_view(page, ".card", 12)
    in_view(page, "#needs a", 12)
    accessible(page)


@both_sizes
def test_at_hook_up_the_traces_stay_in_view(visit, home, scene, size):
    sensors = [Sensor(name, "eeg", 100) for name in ("F3", "F4", "C3", "C4", "O1", MARKUP)]
    page = visit(home, size)
    page.goto("/#/bed-11")
    with scene.held():
        scene.begin("bed-11")
        scene.send(10, "bed-11", sensors=sensors)
    expect(page.locator(".signal .chip").first).to_have_text(f"{MARKUP}: checking…")
    places = boxes(page, ".signal")
    with scene.held():
        for _ in range(2):
            scene.stage("bed-11", "W", sensors={s.name: "ok" for s in sensors} | {"F3": "pops"})
    expect(page.locator("#bed-needs")).to_contain_text("F3: loose")
    expect(page.locator("#now")).to_contain_text(re.compile("Awake.*Heart 62 /min"))
    expect(page.locator(".chip.bad")).to_have_text("✕ F3: loose")
    assert boxes(page, ".signal") == places
    in_view(page, ".signal", 6)
    assert page.evaluate("document.documentElement.scrollWidth") == size[0]
    expect(page.locator("main img")).to_have_count(0)
    accessible(page)


@both_sizes
def test_a_stored_night_is_drawn_alone_and_read_by_keyboard(visit, home, scene, earlier, size):
    page = visit(home, size)
    page.goto("/#/bed-1")
    page.locator("#nights a", has_text="1 Mar").click()
    expect(page.locator("#night-title")).to_have_text(re.compile("1 Mar, 00:00 to 08:00"))
    expect(page.locator("#night-sum")).to_have_text(
        "5 h 0 min asleep · 6 h 0 min in bed · 1 h 0 min no stage"
    )
    expect(page.locator("#now")).to_be_empty()
    with scene.held():
        scene.event("bed-1", "breathing_pause_ongoing", ago_s=50)
    expect(page.locator("#bed-needs")).to_contain_text("Breathing pause")
    expect(page.locator("#others")).to_contain_text("Breathing pause 50 s: bed-1")

    def epochs(selector):
        whole, (box,) = boxes(page, "#hypnogram .rule")[0], boxes(page, selector)
        span = [960 * (box[side] - whole["left"]) / whole["width"] for side in ("left", "right")]
        return pytest.approx(span, abs=4)

    assert epochs("#hypnogram .W") == [0, 120]
    assert epochs("#hypnogram .sleep.coarse") == [120, 360] == epochs(".without.eeg")
    assert epochs("#strips .unreliable") == [480, 960]
    assert epochs(".mark >> nth=0") == [120, 120]
    assert epochs(".mark >> nth=1") == [840, 840]

    slider, readout = page.get_by_role("slider"), page.locator("#readout")
    page.get_by_label("Zoom in").focus()
    for key in ("Tab", "Home", "PageUp", "ArrowRight", "ArrowRight", "ArrowLeft", *"++++"):
        page.keyboard.press(key)
    expect(slider).to_be_focused()
    expect(readout).to_contain_text(re.compile("02:00:30 Asleep.*N3 80%.*No EEG.*Heart 62"))
    in_view(page, "#readout > *", 3)
    (cursor,) = boxes(page, ".cursor")
    assert cursor["width"] > 14
    page.mouse.click(cursor["right"] + 5, cursor["top"] + 30)
    page.get_by_label("Next epoch").click()
    expect(slider).to_have_attribute("aria-valuenow", "243")
    slider.press("Escape")
    chart = slider.bounding_box()
    page.mouse.click(chart["x"] + 100, chart["y"] + 60)
    held = slider.get_attribute("aria-valuenow")
    page.mouse.move(chart["x"] + chart["width"] - 20, chart["y"] + 5, steps=3)
    page.get_by_label("Zoom in").click()
    assert slider.get_attribute("aria-valuenow") == held != "959"
    accessible(page)


def test_an_ended_nights_marks_are_corrected_and_stubs_are_not_listed(visit, home, tmp_path):
    night = store_night(tmp_path, [labelled("N2")] * 120, start=DUSK, ended_by="end")
    for minutes, epochs in ((60, 1), (61, 0)):
        store_night(tmp_path, [labelled("W")] * epochs, start=DUSK + timedelta(minutes=minutes))
    page = visit(home, PHONE)
    page.goto(f"/#/bed-1/{night}")
    expect(page.locator("#nights small")).to_have_text(["1 h 0 min", "now"])
    page.get_by_role("button", name="Correct").click()
    accessible(page)
    page.get_by_label("Lights off").fill("00:40")
    page.get_by_label("Lights on").fill("00:10")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("on at 00:10:00 leave no time in bed")
    page.get_by_label("Lights on").fill("")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#mark-times")).to_have_text("Lights off at 00:40")
    expect(page.locator("#night-sum")).to_have_text("20 min asleep · 20 min in bed")


def test_a_night_that_is_deleted_or_another_beds_is_not_shown(visit, home, earlier, tmp_path):
    page = visit(home)
    page.goto(f"/#/bed-1/{earlier}")
    expect(page.get_by_role("slider")).to_be_visible()
    page.goto(f"/#/bed-2/{earlier}")
    expect(page.locator("#stored")).to_contain_text("bed-2 has no such night.")
    expect(page.get_by_role("slider")).to_be_hidden()
    page.goto(f"/#/{MARKUP}")
    expect(page.locator("#unknown")).to_have_text(f"There is no bed called {MARKUP} here.")
    page.goto(f"/#/bed-1/{earlier}")
    expect(page.get_by_role("slider")).to_be_visible()
    with open_store(tmp_path) as store:
        store.delete(earlier)
    expect(page.locator("#stored")).to_contain_text("bed-1 has no such night.")
    expect(page.locator("#chart *")).to_have_count(0)


def test_the_night_grows_and_is_revised_without_a_reload(visit, home, scene, tmp_path):
    page = visit(home)
    page.goto("/#/bed-1")
    expect(page.locator("#night-sum")).to_have_text("1 min asleep")
    with scene.held():
        scene.stage("bed-1", None)
        scene.stage("bed-1", "N3")
        store_night(tmp_path, {2: labelled(None), 3: labelled("N3")}, end=None)
    expect(page.locator("#night-sum")).to_have_text("1 min asleep · 30 s no stage")
    with scene.held():
        with open_store(tmp_path) as store:
            store.delete(scene.nights["bed-1"].id)
        store_night(tmp_path, [labelled(label) for label in ("N2", "N2", "W", "N3")], end=None)
        scene.stage("bed-1", "W", epoch=2)
    expect(page.locator("#night-sum")).to_have_text("1 min asleep · 30 s awake")


def test_parting_a_night_asks_first_and_clears_the_last_sleeper(visit, home, scene):
    page = visit(home, PHONE)
    page.goto("/#/bed-1")
    page.get_by_role("button", name="Lights off").click()
    expect(page.locator("#mark-times")).to_have_text("Lights off at 00:01")
    page.get_by_role("button", name="End night").click()
    expect(page.get_by_role("dialog")).to_contain_text("End the night in bed-1?")
    accessible(page)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="New sleeper").click()
    assert scene.commands == [("bed-1", "lights-off")]
    page.get_by_role("button", name="Start a new night").click()
    expect(page.locator("#now")).to_contain_text("Waiting for signal")
    expect(page.locator("#chart *, .signal")).to_have_count(0)
    assert scene.commands[1:] == [("bed-1", "new")]


def test_a_double_tap_is_one_tap_and_a_hung_command_holds_up_no_other(visit, home, scene):
    page = visit(home, PHONE)
    page.goto("/#/bed-1")
    expect(page.get_by_role("button", name="End night")).to_be_enabled()
    # Both taps are made in the page, so that a busy machine cannot stretch the time between them.
    taps = """(selectors) => {
        for (const button of selectors.map((selector) => document.querySelector(selector)))
            if (!button.disabled) button.dispatchEvent(new MouseEvent("click", { detail: 1 }));
    }"""
    page.evaluate(taps, ["[data-action=end]", "#confirm-yes", "#confirm-no"])
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    page.route("**/night", lambda route: None, times=1)
    page.get_by_role("button", name="Lights off").click()
    expect(page.get_by_role("status")).to_have_text("Sending…")
    page.evaluate(taps, ["[data-action=lights-on]"] * 2)
    expect(page.locator("#mark-times")).to_have_text("Lights on at 00:01")
    page.get_by_role("button", name="Lights off").click()
    expect(page.get_by_role("dialog")).to_contain_text("takes back the lights-on at 00:01")
    assert scene.commands == [("bed-1", "lights-on")]


def test_after_the_end_the_report_is_the_sleepers_and_marks_follow_the_daemon(visit, home, scene):
    night, page = scene.nights["bed-1"].id, visit(home)
    page.goto("/#/bed-1")
    page.get_by_role("button", name="Lights on").click()
    expect(page.locator("#mark-times")).to_contain_text("Lights on")
    with scene.held():
        scene.obey("bed-1", "end")
        scene.sleep("bed-1", "W")
    expect(page.locator("#run-on")).to_be_visible()
    report = page.get_by_role("link", name="Open the report").get_attribute("href")
    assert night in unquote(report)
    with scene.held():
        scene.obey("bed-1", "new")
        scene.obey("bed-1", "lights-off")
    expect(page.locator("#waiting-mark")).to_contain_text("Lights off at 00:01 will mark")
    expect(page.locator("#nightly")).not_to_contain_text("Lights on at", use_inner_text=True)


def test_long_names_differ_on_a_phone_and_advice_has_no_backticks(visit, tmp_path):
    names = [f"sleep-lab-north-room-0{number}" for number in range(1, 7)]
    scene = Scene(*names)
    for name in names:
        scene.ward.refuse(name, "ch1", "unknown_sensor", "give it a kind under `sensors:`")
    with scene.served(tmp_path) as home:
        page = visit(home, PHONE)
        page.goto("/")
        expect(page.locator("#needs code")).to_have_text("sensors:")
        expect(page.locator(".own")).to_have_text([name[-7:] for name in names] * 2)
        for own, name in zip(boxes(page, ".card .own"), boxes(page, ".card .name"), strict=True):
            assert own["right"] <= name["right"] + 1 and own["bottom"] <= name["bottom"] + 1


def test_a_page_that_wakes_shows_no_old_stage_and_then_the_present(visit, home, scene):
    page = visit(home, PHONE)
    page.goto("/")
    expect(card(page, "bed-1")).to_contain_text("Light sleep")
    page.evaluate("""() => {
        const title = document.querySelector(".card .title");
        window.titles = [];
        const options = { subtree: true, childList: true, characterData: true };
        new MutationObserver(() => titles.push(title.textContent)).observe(title, options);
    }""")
    # A dialog stops the page's script, as a laptop's lid does, while old frames pile up.
    with page.expect_event("dialog") as opened:
        page.evaluate("setTimeout(alert)")
    for label in ("N3", "W"):
        time.sleep(2.2)
        with scene.held():
            scene.stage("bed-1", label)
    # The daemon reuses a bed's description for a quarter of a second.
    time.sleep(0.6)
    opened.value.dismiss()
    expect(card(page, "bed-1")).to_contain_text("Awake")
    assert page.evaluate("titles")[:2] == ["Unknown", "Awake"]

    # A phone hides the page first.
    hide = """(value) => {
        Object.defineProperty(document, "hidden", { value, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(hide, True)
    expect(card(page, "bed-1")).to_contain_text("Unknown")
    page.evaluate(hide, False)
    expect(card(page, "bed-1")).to_contain_text("Awake")


def test_a_large_ward_is_searched_and_its_needs_stay_in_view(visit, tmp_path):
    scene = Scene(*(f"bed-{number}" for number in range(40)), "constructor")
    scene.ward.trouble("constructor", "source", "the recording: no such file")
    with scene.served(tmp_path) as home:
        page = visit(home, PHONE)
        page.goto("/")
        expect(page.locator(".card")).to_have_count(41)
        in_view(page, "#needs a", 1)
        page.get_by_label("Find a bed").fill("BED-39")
        expect(page.locator(".card:visible")).to_have_count(1)
