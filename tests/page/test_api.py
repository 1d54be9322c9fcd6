import asyncio
import json
import logging
from base64 import b64encode
from dataclasses import replace
from datetime import timedelta

import aiohttp
import pytest

from hypnod.config.settings import HttpSettings
from hypnod.daemon.web import routes
from hypnod.errors import HypnodError
from hypnod.web.access import Access
from tests.page.scene import WELL, Scene, labelled
from tests.support.nights import START, store_night

COMMAND = "/api/beds/bed-1/night"
SIGNED_IN = {"Authorization": "Basic " + b64encode(b"nurse:sesame").decode()}


@pytest.fixture
def scene():
    return Scene("bed-1", "bed-2")


@pytest.fixture
def url(scene, tmp_path):
    with scene.served(tmp_path, allowed_hosts=["Ward.example"]) as url:
        yield url.rstrip("/")


@pytest.fixture
def with_password(scene, url, tmp_path):
    (tmp_path / "password").write_text("sesame")
    account = {"username": "nurse", "password_file": tmp_path / "password"}
    scene.access.update(HttpSettings(allowed_hosts=["ward.example"], **account))


@pytest.fixture
def ask(url):
    async def request(path, method, body, headers):
        async with aiohttp.request(method, url + path, json=body, headers=headers) as response:
            return response.status, await response.text()

    def ask(path, method="GET", body=None, **headers):
        return asyncio.run(request(path, "POST" if body else method, body, headers))

    return ask


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, 200),
        ({"Host": "localhost:9750"}, 200),
        ({"Host": "[::1]:9750"}, 200),
        ({"Host": "ward.EXAMPLE."}, 200),
        ({"Host": "ward.example", "Origin": "https://ward.example"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "[::1"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9750", "Origin": "http://localhost:3000"}, 403),
    ],
)
def test_host_and_origin_are_checked(ask, headers, expected):
    assert ask("/api/beds", **headers)[0] == expected


def test_behind_a_password_only_the_metrics_answer_to_any_name(ask, request):
    assert ask("/metrics", Host="other.example")[0] == 403
    request.getfixturevalue("with_password")
    assert ask("/metrics", Host="other.example", **SIGNED_IN)[0] == 200
    assert ask("/api/beds", Host="other.example", **SIGNED_IN)[0] == 403


def test_nothing_is_served_or_done_without_the_password(ask, scene, with_password):
    paths = ("/", "/static/main.js", "/api/beds", "/api/stream", "/api/nights/a/b/report.html")
    assert {ask(path)[0] for path in paths} == {401}
    assert (ask(COMMAND, body={"action": "end"})[0], scene.commands) == (401, [])
    assert ask(COMMAND, body={"action": "end"}, Host="ward.example", **SIGNED_IN)[0] == 200


def test_a_reload_cannot_open_a_ward_that_listens_beyond_loopback(tmp_path):
    (tmp_path / "password").write_text("sesame")
    access = Access(HttpSettings(host="ward", username="a", password_file=tmp_path / "password"))
    with pytest.raises(HypnodError, match="keep a password"):
        access.update(HttpSettings())


@pytest.mark.parametrize(
    ("body", "headers", "expected"),
    [
        ({"action": "new"}, {}, 200),
        ({"action": "new", "night": None}, {"Host": "localhost:1"}, 200),
        ({"action": "new", "night": "bed-1/earlier"}, {}, 409),
        ({"action": "delete"}, {}, 400),
        ({"action": "n" * 5000}, {}, 413),
        ({"action": "new"}, {"Content-Type": "text/plain"}, 415),
        ({"action": "new"}, {"Origin": "http://other.example"}, 403),
        ({"action": "new"}, {"Host": "ward.example"}, 403),
        ({"action": "new"}, {"Forwarded": "for=unknown"}, 403),
    ],
)
def test_without_a_password_only_this_machines_own_page_commands(
    ask, scene, body, headers, expected
):
    assert ask(COMMAND, body=body, **headers)[0] == expected
    assert scene.commands == ([("bed-1", "new")] if expected == 200 else [])


def test_a_command_that_is_not_stored_in_time_says_so(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "COMMAND_S", 0.05)
    scene.command = lambda *_: asyncio.Event().wait()

    async def post(url):
        async with aiohttp.request("POST", url, json={"action": "end"}) as response:
            return response.status

    with scene.served(tmp_path) as url:
        assert asyncio.run(post(url.rstrip("/") + COMMAND)) == 504


def test_a_bed_has_its_documented_keys_and_its_vitals(ask, scene):
    scene.sleep("bed-1")
    bed = json.loads(ask("/api/beds")[1])["beds"][0]
    assert bed == json.loads(ask("/api/beds/bed-1")[1])
    assert {"name", "status", "latest", "staged_at", "recent", "ranking", "needs"} < bed.keys()
    assert (bed["state"]["label"], bed["vitals"]["heart_rate_bpm"]) == ("N2", 61.6)
    signal = json.loads(ask("/api/beds/bed-1/signals")[1])[0]
    assert (signal["view"], signal["unit"], len(signal["low"])) == ("eeg", "µV", 500)


def test_healthz_shows_overload_a_damaged_store_and_beds_that_are_behind(ask, scene):
    def health():
        return json.loads(ask("/healthz")[1])

    scene.sleep("bed-1", late_s=3600)
    assert (health()["status"], health()["beds_catching_up"]) == ("ok", 1)
    scene.ward.refuse("bed-2", "II", "rate", "more than limits.rate_mb_per_s")
    assert (health()["status"], health()["beds_overloaded"]) == ("degraded", 1)
    scene.now += 90
    assert health()["status"] == "ok"
    scene.report(replace(WELL, store_alert="It was set aside."))
    assert (health()["status"], health()["store_damaged"]) == ("degraded", True)
    assert json.loads(ask("/api/beds")[1])["needs"][0]["cure"] == "It was set aside."


def test_a_night_is_exported_and_one_without_epochs_says_why_not(ask, tmp_path):
    night = store_night(tmp_path, [labelled("W"), labelled("N2")])
    status, table = ask(f"/api/nights/{night}/stages.csv?zone=../nowhere")
    assert (status, len(table.splitlines())) == (200, 3)
    status, answer = ask(f"/api/nights/{store_night(tmp_path, [], bed='bed-2')}/stages.st")
    assert (status, "no epochs" in answer) == (409, True)
    assert ask("/api/nights/--help/report.html")[0] == 404


def test_nights_are_listed_and_read(ask, tmp_path):
    night = store_night(tmp_path, ["W", "N1", None, "N2"])
    store_night(tmp_path, ["R"], bed="bed-2")
    (listed,) = json.loads(ask("/api/beds/bed-1/nights")[1])
    assert (listed["id"], listed["start"], listed["epochs"]) == (night, "2026-03-01T23:00:00Z", 4)
    messages = json.loads(ask(f"/api/nights/{night}?from=1")[1])
    assert [(m["schema"], m["stage"]) for m in messages] == [(1, "N1"), (1, None), (1, "N2")]


def test_a_night_that_a_dropout_split_is_one_account_with_one_pair_of_marks(ask, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    first = store_night(tmp_path, [labelled("N2")] * 20, ended_by="idle")
    later = store_night(tmp_path, [labelled("R")] * 20, start=START + timedelta(hours=1))
    marks = {"lights_off": "2026-03-01T23:05:00Z", "lights_on": "2026-03-02T00:05:00Z"}
    assert ask(f"/api/nights/{later}/marks", body=marks)[0] == 200
    assert "corrected from 127.0.0.1 over HTTP" in caplog.text
    listed = json.loads(ask("/api/beds/bed-1/nights")[1])
    assert [(night["lights_off"], night["lights_on"]) for night in listed] == [
        (None, marks["lights_on"]),
        (marks["lights_off"], None),
    ]
    assert {night["stay"]["id"] for night in listed} == {first}
    account = json.loads(ask(f"/api/nights/{later}/account")[1])
    assert (account["epochs"][-1]["epoch"], account["figures"]["time_in_bed_min"]) == (139, 60)
    for wrong, status in (("2026-03-09T00:00:00Z", 409), ("2026-03-02T00:05", 400)):
        assert ask(f"/api/nights/{later}/marks", body={"lights_on": wrong})[0] == status


def test_many_nights_and_the_review_screen_are_served(ask, tmp_path):
    for days in range(2):
        store_night(tmp_path, [labelled("N2")] * 40, start=START + timedelta(days=days))
    status, page = ask("/api/beds/bed-1/nights.html?zone=Europe/Berlin")
    assert (status, "<html" in page, ask("/review/")[0]) == (200, True, 200)


def test_bad_requests_get_a_reason(ask, tmp_path):
    assert ask("/api/beds/bed-1/nights") == (503, '{"error":"the store cannot be read"}')
    night = store_night(tmp_path, ["W"])
    assert ask("/api/beds/bed-9") == (404, '{"error":"no such bed"}')
    assert ask("/api/nights/bed-1/never") == (404, '{"error":"no such night"}')
    assert ask(f"/api/nights/{night}?from=-1")[0] == 400
    assert ask(f"/api/nights/{night}", "DELETE")[0] == 405
    assert ask("/static/..%2Froutes.py")[0] in (403, 404)


def test_the_stream_sends_all_and_then_only_changes(url, scene, monkeypatch):
    monkeypatch.setattr(routes, "FRAME_S", 0.01)
    monkeypatch.setattr(routes, "MAX_STREAMS", 1)

    async def visit():
        async def news():
            while True:
                frame = json.loads((await stream.content.readuntil(b"\n\n")).removeprefix(b"data:"))
                if frame["beds"] or "names" in frame:
                    return frame.get("names"), [bed["name"] for bed in frame["beds"]]

        async with aiohttp.ClientSession(url) as client, client.get("/api/stream") as stream:
            assert "default-src 'none'" in stream.headers["Content-Security-Policy"]
            assert await news() == (["bed-1", "bed-2"], ["bed-1", "bed-2"])
            with scene.held():
                scene.begin("bed-2")
            assert await news() == (None, ["bed-2"])
            with scene.held():
                scene.ward.remove("bed-1")
            assert await news() == (["bed-2"], [])
            return (await client.get("/api/stream")).status

    assert asyncio.run(visit()) == 503
