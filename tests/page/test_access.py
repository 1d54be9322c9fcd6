"""The key, and the links that sign a browser in."""

import asyncio
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest
from yarl import URL

from hypnod.config.settings import HttpSettings
from hypnod.web import keys
from tests.page.scene import Scene
from tests.support.daemon import Daemon
from tests.support.device import MQTT_BED
from tests.support.processes import free_port, wait_until

PRIVATE = ("", "static/main.js", "api/beds", "api/beds/a/nights", "api/nights/a/b/stages.csv")


@pytest.fixture
def scene():
    return Scene("a")


@pytest.fixture
def home(scene, tmp_path):
    with scene.served(tmp_path, open=False) as url:
        yield url


def browse(*urls, method="GET", **options):
    """The status and final address of each visit by one new browser."""

    async def visit():
        answers = []
        async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
            for url in urls:
                async with browser.request(method, url, **options) as response:
                    answers.append((response.status, str(response.url)))
        return answers

    return asyncio.run(visit())


def statuses(*urls, **options):
    return [status for status, _ in browse(*urls, **options)]


@pytest.mark.parametrize("query", ["", "?key=", "?key=wrong", "?key=9999999999.é"])
def test_without_the_key_only_health_and_metrics_answer(scene, home, query):
    assert set(statuses(*(home + path + query for path in PRIVATE))) == {401}
    command = {"method": "POST", "json": {"action": "end"}}
    assert (statuses(f"{home}api/beds/a/night{query}", **command), scene.commands) == ([401], [])
    watched = (f"{home}healthz{query}", f"{home}metrics{query}", f"{home}api/beds")
    assert statuses(*watched) == [200, 200, 401]
    assert statuses(f"{home}metrics", headers={"Forwarded": "for=unknown"}) == [401]


def test_the_link_signs_a_browser_in_and_leaves_no_key_in_its_address(scene, home):
    link = scene.access.link(URL(home).port, "/?night=a%2Fb")
    (status, address), api = browse(link, f"{home}api/beds")
    assert (status, dict(URL(address).query), api[0]) == (200, {"night": "a/b"}, 200)


def test_a_program_sends_the_key(scene, home):
    bearer = {"Authorization": f"Bearer {scene.access.key}"}
    assert statuses(f"{home}api/beds", headers=bearer) == [200]
    assert statuses(f"{home}api/beds?key={scene.access.key}") == [200]
    command = {"method": "POST", "json": {"action": "end"}, "headers": bearer}
    assert statuses(f"{home}api/beds/a/night", **command) == [200]


def test_an_opened_browser_gets_a_ticket_that_works_once(scene, home, monkeypatch):
    opened, key, port = [], scene.access.key, URL(home).port
    monkeypatch.setenv("DISPLAY", ":99")
    monkeypatch.setattr(keys.webbrowser, "open", opened.append)
    keys.open_browser(scene.access.link(port, "/#/a")).join()
    (link,) = opened
    assert (key in link, link.endswith("#/a")) == (False, True)
    assert statuses(link, f"{home}api/beds") == [200, 200]
    now_s = int(time.time())
    expired, elsewhere = keys.ticket(key, port, now_s - 1), keys.ticket(key, port + 1, now_s + 60)
    assert statuses(link, f"{home}?key={expired}", f"{home}?key={elsewhere}") == [401] * 3


def test_shards_share_one_private_key_and_an_empty_one_is_replaced(tmp_path):
    with ThreadPoolExecutor(8) as shards:
        (key,) = set(shards.map(keys.stored_key, [tmp_path] * 8))
    (path,) = tmp_path.iterdir()
    assert (stat.S_IMODE(path.stat().st_mode), len(key)) == (0o600, 48)
    path.write_text("\n")
    assert keys.stored_key(tmp_path) == keys.read_key(tmp_path) not in ("", key)
    assert len(keys.stored_key(tmp_path / "unwritable")) == 48


def test_open_cannot_go_with_a_password(tmp_path):
    with pytest.raises(ValueError, match="cannot go with"):
        HttpSettings(open=True, username="nurse", password_file=tmp_path / "password")


def test_the_daemon_gives_its_link_but_not_to_a_services_log(tmp_path, run):
    daemon = Daemon(tmp_path, free_port(), {"a": MQTT_BED}, mqtt={"embedded": True})
    assert "there is no key" in run("open", "-c", daemon.config).errors[0]
    with daemon:
        wait_until(lambda: "ward page is at" in daemon.log)
        link = run("open", "-c", daemon.config, "--no-browser").out.strip()
        assert link == f"http://127.0.0.1:{daemon.http_port}/?key={daemon.key}"
        assert link in daemon.log
    daemon.log_file.unlink()
    daemon.env["NOTIFY_SOCKET"] = str(tmp_path / "manager")
    with daemon:
        assert (statuses(link), daemon.key in daemon.log) == ([200], False)
        (daemon.state_dir / keys.KEY_FILE).unlink()
        daemon.reload()
        wait_until(lambda: statuses(link) == [401])
        daemon.configure(http=daemon.settings["http"] | {"open": True})
        daemon.reload()
        wait_until(lambda: statuses(link.partition("?")[0]) == [200])
