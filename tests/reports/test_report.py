import csv
import io
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from matplotlib.image import imread

from hypnod.errors import HypnodError
from hypnod.store.shards import Shard
from hypnod.store.writer import StoreWriter
from hypnod.terms import GROUPS
from tests.support.daemon import Daemon
from tests.support.nights import START, store_night, sure
from tests.support.processes import hypnod, program, wait_until
from tests.support.scorings import write_edf

STATE = Path("state")
NIGHT = ["W"] * 4 + ["N2"] * 8 + ["R"] * 4 + ["W"] * 4


@pytest.fixture
def figures(run):
    return lambda *arguments: json.loads(run("report", "--json", *arguments))


def test_the_command_prints_the_fixed_keys_and_refuses_in_one_line(tmp_path):
    (tmp_path / "a.txt").write_text("0\n1\n2\n4\n9\n0\n")
    refused = hypnod("report", "--scoring", tmp_path / "a.txt", "--json")
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (1, "", 1)
    printed = hypnod("report", "--scoring", tmp_path / "a.txt", "--json", "--codes", "aasm")
    expected = {
        "time_in_bed_min": 3,
        "total_sleep_min": 1.5,
        "sleep_efficiency_percent": 50,
        "sleep_latency_min": 0.5,
        "rem_latency_min": 1,
        "waso_min": 0.5,
        "stage_min": {"W": 1, "N1": 0.5, "N2": 0.5, "N3": 0, "R": 0.5},
        "unscored_min": 0.5,
    }
    assert {key: json.loads(printed.stdout)[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("options", "from_s", "to_s"),
    [
        ([], 60, 540),
        (["--from", "00:02"], 120, 540),
        (["--to", "12:10 am"], 60, 600),
        (["--from", "23:30", "--to", "07:00"], 0, 600),
        (["--from", "90s", "--to", "5min"], 90, 300),
        (["--from", "2026-03-02T00:03", "--to", "2026-03-01T23:04:30Z"], 180, 270),
    ],
)
def test_figures_run_between_the_chosen_times_or_the_lights(figures, options, from_s, to_s):
    lights = {
        "lights_off": START + timedelta(seconds=55),
        "lights_on": START + timedelta(minutes=9),
    }
    store_night(STATE, [sure(stage, 0.9999) for stage in NIGHT], **lights)
    report = figures(*options)
    assert (report["from_s"], report["to_s"]) == (from_s, to_s)
    assert report["time_in_bed_min"] == (to_s - from_s) / 60
    assert report["sleep_latency_min"] == max(120 - from_s, 0) / 60


@pytest.mark.parametrize(
    ("start", "hours"),
    [
        (datetime(2026, 6, 1, 20, tzinfo=UTC), 8),
        (datetime(2026, 3, 28, 21, tzinfo=UTC), 7),
        (datetime(2026, 10, 24, 20, tzinfo=UTC), 9),
    ],
)
def test_eleven_to_seven_lasts_as_long_as_it_did(figures, start, hours):
    store_night(STATE, {0: "W", 1319: "W"}, start=start)
    write_edf(
        Path("a.edf"), [(0, 39600, "Sleep stage 2")], start=start.astimezone().replace(tzinfo=None)
    )
    for source in (["bed-1"], ["--scoring", "a.edf"]):
        report = figures(*source, "--from", "23:00", "--to", "7:00")
        assert (report["from_s"], report["time_in_bed_min"]) == (3600, 60 * hours)
        assert "T07:00:00" in report["to"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--from", "02:30"], "came twice or not at all; write 270min or 330min"),
        (["--from", "3h", "--to", "1h"], "no epoch lies between"),
        (["--to", "morning"], "write a time such as"),
        (["--to", "2026-13-01T07:00"], "month"),
        (["bed-9"], "no such bed or night"),
        (["state/hypnod.yaml"], "not a recording"),
        (["--use", "eeg"], "need a recording"),
        (["-o", "report.pdf"], r"name a \.html or \.png"),
    ],
)
def test_what_cannot_be_meant_is_refused(figures, options, cause):
    store_night(STATE, {0: "W", 1319: "W"}, start=datetime(2026, 10, 24, 20, tzinfo=UTC))
    (STATE / "hypnod.yaml").touch()
    with pytest.raises(HypnodError, match=cause):
        figures(*options)


def test_a_night_is_found_by_id_bed_or_date_while_the_store_is_being_written(figures):
    first = store_night(STATE, ["W"])
    second = store_night(STATE, ["N2"], start=START + timedelta(days=1))
    store_night(STATE, [], start=START + timedelta(days=2), end=None)
    store_night(STATE, ["R"], bed="bed-2")
    writer = StoreWriter(STATE, Shard())
    try:
        for name, night in ((first, first), ("bed-1/2026-03-02", first), ("bed-1", second)):
            assert figures(name)["name"] == night
        with pytest.raises(HypnodError, match="the beds are bed-1, bed-2"):
            figures()
    finally:
        writer.close()


def test_a_night_is_reported_while_the_daemon_stages_it(figures, mosquitto):
    beds = {"bed-1": {"sources": [{"type": "simulated", "speed": 120}]}}
    with Daemon(Path("ward").absolute(), mosquitto.port, beds) as daemon:
        wait_until(lambda: daemon.metric("hypnod_epochs_total") >= 3)
        report = figures("-c", daemon.config)
        assert daemon.process.poll() is None
    assert report["time_in_bed_min"] - report["unscored_min"] >= 1
    assert [note.partition(":")[0] for note in report["notes"][:2]] == [
        "SIMULATED",
        "the night has not ended",
    ]


def test_a_night_without_a_clock_takes_times_from_its_start(figures):
    Path("a.txt").write_text("\n".join(NIGHT))
    report = figures("--scoring", "a.txt", "--from", "0:01:00", "--to", "00:08:30")
    assert (report["from_s"], report["to_s"]) == (60, 510)


def test_a_whole_day_without_lights_marks_says_where_its_sleep_lies(figures):
    stages = [(0, 28_800, "W"), (28_800, 21_600, "N2"), (50_400, 36_000, "W")]
    day = write_edf(Path("day.edf").absolute(), stages, start=datetime(2026, 3, 1, 16))
    whole = figures("--scoring", day)
    assert (whole["waso_min"], whole["final_wake_min"]) == (600, 600)
    assert whole["notes"][0].startswith("sleep runs from 00:00 to 06:00")
    in_bed = figures("--scoring", day, "--from", "23:30", "--to", "06:10")
    assert (in_bed["waso_min"], in_bed["sleep_latency_min"], in_bed["notes"]) == (10, 30, [])


def test_uptime_counts_gaps_and_the_doubtful_shares_do_not(figures):
    dropped = {
        "stage": "N2",
        "views": {"eeg": "imputed", "ecg": "observed", "resp": "observed"},
        "sensors": {"C4-M1": "flat", "II": "ok", "flow": "ok"},
    }
    store_night(STATE, {0: "W", 1: dropped, 2: dropped | {"reliable": False}, 3: None, 7: "R"})
    report = figures()
    assert report["sensor_uptime_percent"] == {"C4-M1": 25, "II": 50, "flow": 50}
    assert (report["imputed_percent"], report["unreliable_percent"]) == (50, 25)
    assert report["imputed_percent_by_view"] == {"eeg": 50, "ecg": 0, "resp": 0}
    assert report["unscored_min"] == 2


def test_a_scorer_is_aligned_by_the_clock_and_lends_the_lights(figures):
    store_night(STATE, NIGHT)
    marks = [(0, 60, "Sleep stage W"), (60, 360, "Sleep stage 2"), (30, None, "Lights off")]
    write_edf(Path("a.edf"), marks, start=datetime(2026, 3, 2, 0, 1))
    report = figures("bed-1", "--scoring", "a.edf")
    agreed = report["agreement"]
    assert (report["from_s"], agreed["epochs"], agreed["confusion"]["N2"]["R"]) == (90, 13, 4)
    assert (agreed["accuracy_percent"], report["scorer"]["total_sleep_min"]) == (69.23, 6)
    shifted = figures("bed-1", "--scoring", "a.edf", "--scoring-start", "0s")
    assert shifted["agreement"]["confusion"]["N2"]["W"] == 2


def test_a_recording_is_staged_as_score_stages_it(run, figures, data):
    recording = data / "slpdb-excerpts" / "slp01a_0128"
    for scoring, reporting in ((["--hindsight"], []), ([], ["--live"])):
        rows = list(csv.DictReader(io.StringIO(run("score", recording, *scoring))))
        report = figures(recording, "--scoring", recording.with_suffix(".st"), *reporting)
        labels = [row["label"] for row in rows]
        assert report["label_min"] == {name: labels.count(name) / 2 for name in GROUPS}
    assert (report["format"], report["hindsight"]) == ("WFDB", False)
    assert (report["from"], report["agreement"]["epochs"]) == ("1989-01-20T00:11:00", 19)


@pytest.mark.parametrize("options", [[], ["--scoring-start", "0s"]])
def test_a_scoring_of_the_wrong_length_is_refused_wherever_it_starts(figures, data, options):
    Path("a.txt").write_text("W\nN2\n" * 300)
    with pytest.raises(HypnodError, match="300 min of stages") as refusal:
        figures(data / "slpdb-excerpts" / "slp01a_0128", "--scoring", "a.txt", *options)
    assert "start together" not in str(refusal.value)


def test_a_folder_gets_the_page_and_the_picture_and_keeps_earlier_ones(run):
    Path("$\\frac{$ 夜.txt").write_text("W\nN1\nN2\n")
    for _ in range(2):
        run("report", "--scoring", "$\\frac{$ 夜.txt", "-o", "out")
    assert sorted(path.suffix for path in Path("out").iterdir()) == [".html"] * 2 + [".png"] * 2
    assert imread(next(Path("out").glob("*.png"))).shape[1] == 1440


def test_the_page_loads_nothing_shows_names_as_text_and_prints_on_one_sheet(run):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = program("chromium")
    name = "<img src=x><script>document.title='run'</script>"
    store_night(STATE, [sure(s, sensors={name: "ok"}) for s in NIGHT], simulated=True)
    Path("a.txt").write_text("\n".join(NIGHT))
    run("report", "bed-1", "--scoring", "a.txt", "-o", "night.html")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url := Path("night.html").absolute().as_uri())
        text = page.inner_text("body")
        for shown in (
            name,
            "SIMULATED",
            "Cohen's kappa\t1.00",
            "Total sleep time\t6.0 min\t",
            "bed-1, Mon 2026-03-02 00:00",
        ):
            assert shown in text
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
        assert [request for request in requests if not request.startswith("data:")] == [url]
        for paper in ("A4", "Letter"):
            assert page.pdf(format=paper).count(b"/Type /Page\n") == 1
        # On a phone the picture is drawn anew, so that its text keeps its size.
        page.set_viewport_size({"width": 390, "height": 720})
        page.wait_for_function("() => document.images[0].naturalWidth < 390")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
