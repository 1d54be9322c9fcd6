"""How long the review screen takes to turn a page, in Chromium, and the memory of its server.

    python -m benchmarks.review_speed

The nights are a clinical montage, filled up to 20 channels at 256 Hz and repeated. The baseline is
MNE's viewer on the same file and filters, drawn by matplotlib without a window.
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import edfio
import matplotlib
import mne
import numpy as np
import psutil
from playwright.sync_api import sync_playwright

from benchmarks.excerpts import DATA
from benchmarks.output import table
from hypnod.formats import edf
from tests.page.conftest import OFFLINE_FLAGS
from tests.support.reviewing import reviewing

TURNS = 20
MORE = ("EEG C3-M2", "EEG F3-M2", "EEG O1-M2", "EMG chin2", "Snore", "Aux 1", "Aux 2")
# From the key, or the jump, until the frame that shows the new page has been painted.
TIMED = """async (action) => {
  const start = performance.now();
  if (action.startsWith("#")) location.hash = action;
  else document.body.dispatchEvent(new KeyboardEvent("keydown", { key: action, bubbles: true }));
  await new Promise((done) => {
    const watch = new MutationObserver(() => document.body.ariaBusy === "false" && done());
    watch.observe(document.body, { attributeFilter: ["aria-busy"] });
  });
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""


def write_night(path, hours):
    sample = edfio.read_edf(DATA / "formats" / "psg-ipa" / "SN5_sample.edf")
    signals = [(s.label, s.physical_dimension, s.data) for s in sample.signals]
    signals += [(label, "uV", np.roll(signals[0][2], 999 * n)) for n, label in enumerate(MORE, 1)]
    length = round(sample.duration * 256)
    edfio.Edf(
        [
            edfio.EdfSignal(
                data.repeat(length // len(data)), 256, label=label, physical_dimension=unit
            )
            for label, unit, data in signals
        ]
    ).write(path)
    header, repeats = edf.read_header(path), round(hours * 3600 / sample.duration)
    records = path.read_bytes()[header.size :]
    with path.open("r+b") as file:
        file.seek(edf.COUNT_AT)
        file.write(b"%-8d" % (header.records * repeats))
        file.seek(header.size)
        file.writelines([records] * repeats)
    return path


def on_screen(browser, path, epochs):
    """The seconds until the first page, each action's median milliseconds, and the server's MB."""
    start = time.perf_counter()
    with reviewing(path) as (process, link):
        page = browser.new_page(viewport={"width": 1600, "height": 900})
        with page.expect_response("**/api/spectrogram*", timeout=300_000):
            page.goto(link)
            page.wait_for_selector("body[aria-busy=false]")
            opening_s = time.perf_counter() - start

        def median_ms(actions):
            times = []
            for action in actions:
                page.wait_for_timeout(300)
                times.append(page.evaluate(TIMED, action))
            return round(statistics.median(times))

        jumps = [f"#{n}" for n in np.random.default_rng(0).permutation(epochs - 60)[:TURNS] + 30]
        each = [median_ms(actions) for actions in (["ArrowRight"] * TURNS, jumps, "2" * TURNS)]
        each.append(median_ms("z" * TURNS))
        median_ms("pp")
        each += [median_ms(["#1", *["ArrowRight"] * 9]), median_ms(jumps)]
        megabytes = psutil.Process(process.pid).memory_info().rss // 10**6
        page.close()
    return round(opening_s), *each, megabytes


def mne_ms(path):
    matplotlib.use("agg")
    raw = mne.io.read_raw_edf(path, verbose="error")
    with mne.viz.use_browser_backend("matplotlib"):
        figure = raw.plot(duration=30, highpass=0.3, lowpass=35, show=False, verbose="error")
    figure.set_size_inches(16, 9)
    times = []
    for _ in range(TURNS):
        start = time.perf_counter()
        key = matplotlib.backend_bases.KeyEvent("key_press_event", figure.canvas, "shift+right")
        figure.canvas.callbacks.process(key.name, key)
        times.append(time.perf_counter() - start)
    return round(1000 * statistics.median(times))


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)
        for hours in 1, 10:
            path = write_night(Path(folder, f"{hours}h.edf"), hours)
            rows.append([hours, *on_screen(browser, path, hours * 120), mne_ms(path)])
    actions = "next page", "jump", "answer", "undo", "next 5 min", "jump, 5 min"
    header = ["hours", "opening, s", *(f"{name}, ms" for name in actions), "server, MB"]
    table([*header, "MNE's next page, ms"], rows)


if __name__ == "__main__":
    main()
