"""A whole review in a real browser, with `hypnod review` as a process."""

import re

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from hypnod.formats.scorings import read_scoring
from tests.support.processes import free_port
from tests.support.reviewing import EPOCHS, PAUSE_S, reviewing, write_night

DARK_SHARE = """() => {
  const canvas = document.getElementById("traces");
  const pen = canvas.getContext("2d");
  const { data } = pen.getImageData(200, 30, canvas.width - 300, canvas.height - 60);
  return data.filter((red, at) => at % 4 === 0 && red < 150).length / (data.length / 4);
}"""


def opened(visit, link):
    page = visit(re.match(r"http://[^/]+", link)[0])
    page.goto(link)
    expect(page.locator("#epoch")).to_contain_text("Epoch 1 ")
    return page


def press(page, *keys):
    """As fast as they can be typed, and then wait until the screen has done them all."""
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def epoch_on(page):
    return int(page.locator("#epoch").inner_text().split()[1]) - 1


def test_a_night_is_reviewed_by_keyboard_and_no_answer_is_lost(visit, tmp_path):
    path, kept = write_night(tmp_path / "night.edf"), tmp_path / "kept.csv"
    arguments = path, "-o", kept, "--http-port", free_port(), "--reviewer", "<b>Ann</b>"

    def answers():
        return read_scoring(kept).answers

    def stages():
        return {epoch: check.stage for epoch, check in answers().checks.items()}

    with reviewing(*arguments) as (process, link):
        page = opened(visit, link)
        assert 0.005 < page.evaluate(DARK_SHARE) < 0.5
        press(page, "w", "1", "2", "3", "r", "2", "z")
        assert stages() == {0: "W", 1: "N1", 2: "N2", 3: "N3", 4: "R"}
        assert epoch_on(page) == 5
        press(page, "ArrowLeft")
        expect(page.locator("#verdict")).to_contain_text("RChecked by <b>Ann</b> · hypnod: ")

        press(page, "n")
        doubtful, shown = epoch_on(page), page.locator("#verdict b").inner_text()
        press(page, "Enter")
        assert doubtful > 4
        assert stages()[doubtful] == shown
        assert epoch_on(page) not in stages()
        expect(page.locator("#progress")).to_contain_text(re.compile("^6 of 20 epochs .* left"))

        press(page, "Home", "e", "p")
        assert epoch_on(page) == PAUSE_S // 30
        press(
            page, "Delete", "Home", "a", "Shift+ArrowRight", "Shift+ArrowUp", "Shift+ArrowUp", "h"
        )
        removed, added = answers().event_edits
        assert (removed.before.kind, removed.after) == ("breathing_pause", None)
        assert (added.after.kind, added.after.start_s, added.after.duration_s) == (
            "hypopnoea",
            11,
            12,
        )

        second = opened(visit, link)
        press(second, "3")
        press(page, "ArrowRight", "w")
        assert (stages()[0], stages()[4]) == ("N3", "W")
        press(page, "Home")
        expect(page.locator("#verdict b")).to_have_text("N3")
        assert Axe().run(page).response["violations"] == []
        with page.expect_popup() as popup:
            page.locator("#report").press("Enter")
        expect(popup.value.locator("body")).to_contain_text("<b>Ann</b> checked 6 of the 20 epochs")

        saved = answers()
        process.kill()
        process.wait()
        page.locator("#paper").press("1")
        expect(page.locator("#problem")).to_contain_text("Not saved: hypnod does not answer")
        assert (epoch_on(page), page.locator("#verdict b").inner_text()) == (0, "N3")
        assert answers() == saved

    theirs = list(read_scoring(kept).labels)
    differing = max({*range(EPOCHS)} - {*stages()})
    theirs[differing] = "R" if theirs[differing] != "R" else "W"
    (tmp_path / "theirs.txt").write_text("\n".join(theirs))
    with reviewing(*arguments, "--scoring", tmp_path / "theirs.txt") as (_, link):
        page = opened(visit, link)
        expect(page.locator("#progress")).to_contain_text("6 of 20 epochs checked")
        press(page, "d")
        assert epoch_on(page) == differing
        expect(page.locator("#verdict")).to_contain_text(f"theirs.txt: {theirs[differing]}")

        # The mouse adds an event on the breathing, which is the lowest lane, and then moves it.
        box = page.locator("#traces").bounding_box()
        second_px, y = (box["width"] - 192) / 30, box["y"] + box["height"] - 40
        for from_s, to_s in (5, 17), (10, 13):
            page.mouse.move(128 + from_s * second_px, y)
            page.mouse.down()
            page.mouse.move(128 + to_s * second_px, y, steps=2)
            page.mouse.up()
            press(page)
        dragged = answers().event_edits[-1].after
        assert (dragged.start_s, dragged.duration_s) == (differing * 30 + 8, 12)
