"""A stored night's answers, and its screen as the daemon serves it."""

import asyncio
from datetime import timedelta
from functools import partial

import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from hypnod import HypnodError
from hypnod.config.settings import HttpSettings
from hypnod.reports.stored import of_store
from hypnod.review.keeping import keeper_of
from hypnod.review.routes import ReviewRoutes, stored_screen
from hypnod.review.session import Review
from hypnod.store.database import FILE_NAME
from hypnod.store.nights import open_store, recording_path
from hypnod.web.access import Access
from tests.support.eeg import eeg_channel
from tests.support.nights import START, store_night
from tests.support.recordings import channel, wave, write_edf

ANSWER = {"action": "stage", "epoch": 3, "stage": "R", "reviewer": "Ann"}


def review_of(state_dir, night_id):
    night = of_store(state_dir, night_id)
    return Review(night, keeper_of(night), "Ann Lee")


def test_answers_outlast_a_revision_are_in_a_backup_and_go_with_their_night(tmp_path, run):
    state, restored = tmp_path / "state", tmp_path / "restored"
    night_id = store_night(state, ["N2"] * 10)
    review_of(state, night_id).set(3, "R")
    with open_store(state, write=True) as store:
        revise = """UPDATE epochs SET message = json_set(message, '$.stage', 'N3')"""
        store.connection.execute(revise)
    restored.mkdir()
    assert run("backup", restored / FILE_NAME, "--state-dir", state).code == 0
    review = review_of(restored, night_id)
    assert (review.stages[2:4], review.answers.checks[3].said) == (["N3", "R"], "N2")

    open_review = review_of(state, night_id)
    with open_store(state, write=True) as store:
        store.delete(night_id)
    assert not any(b"Ann Lee" in file.read_bytes() for file in state.glob(f"{FILE_NAME}*"))
    with pytest.raises(HypnodError, match="no night"):
        open_review.set(4, "W")


def test_each_part_of_a_night_that_dropped_out_keeps_its_own_answers(tmp_path):
    first = store_night(tmp_path, ["N2"] * 80, ended_by="idle")
    later = store_night(tmp_path, ["N2"] * 80, start=START + timedelta(minutes=80))
    review = review_of(tmp_path, first)
    review.set(5, "W")
    review.set(165, "R")
    review.move_event(review.add_event("hypopnoea", 4810.1, 12), duration_s=14)
    whole = of_store(tmp_path, later)
    assert (whole.stages[5], whole.stages[165], whole.events[0].start_s) == ("W", "R", 4810.1)
    with open_store(tmp_path, write=True) as store:
        store.delete(first)
    alone = of_store(tmp_path, later)
    assert ({*alone.answers.checks}, alone.stages[5]) == ({5}, "R")
    assert [(event.start_s, event.duration_s) for event in alone.events] == [(10.1, 14)]


def test_a_night_that_was_not_recorded_says_how_to_record_the_next(tmp_path, run):
    store_night(tmp_path, ["N2"] * 10)
    result = run("review", "bed-1", "--state-dir", tmp_path, "--no-browser")
    assert result.code == 1
    assert "was not recorded" in result.errors[-1]
    assert "`record: true`" in result.errors[-1]


def test_the_screen_needs_the_key_and_refuses_what_is_wrong_with_its_cause(tmp_path):
    night_id = store_night(tmp_path, ["N2"] * 10)
    unrecorded = store_night(tmp_path, ["N2"] * 10, bed="bed-2")
    write_edf(recording_path(tmp_path, night_id), channel("C4-M1", wave(300, 100)))
    access = Access(HttpSettings())
    app = web.Application(middlewares=[access.middleware()])
    ReviewRoutes(access, partial(stored_screen, tmp_path)).add_to(app)
    key = {"Authorization": f"Bearer {access.key}"}

    async def visit(client):
        async def ask(what, night=night_id, json=None, headers=key, **query):
            method, params = "POST" if json else "GET", {"night": night, **query}
            url = f"/review/api/{what}"
            reply = await client.request(method, url, params=params, json=json, headers=headers)
            return reply.status, await reply.read()

        for what in "night", "answers", "page", "spectrogram":
            assert (await ask(what, headers={}))[0] == 401
        assert (await ask("answers", json=ANSWER, headers={}))[0] == 401
        elsewhere = key | {"Origin": "http://elsewhere.example"}
        assert (await ask("answers", json=ANSWER, headers=elsewhere))[0] == 403
        assert b"was not recorded" in (await ask("night", unrecorded))[1]
        assert b"no such bed or night" in (await ask("night", "bed-9"))[1]
        assert b"length_s" in (await ask("page", start_s=0, length_s=9000, columns=9))[1]
        assert b"no epoch 10" in (await ask("answers", json=ANSWER | {"epoch": 10}))[1]
        assert b"reviewer's name" in (await ask("answers", json=ANSWER | {"reviewer": " "}))[1]
        assert not of_store(tmp_path, night_id).answers

        assert b"Mon 2026-03-02 08:00" in (await ask("night", zone="Asia/Tokyo"))[1]
        page = np.frombuffer((await ask("page", start_s=30, length_s=30, columns=100))[1], "<f4")
        assert (page[0], len(page), np.isfinite(page).all()) == (200, 201, True)
        assert (await ask("answers", json=ANSWER))[0] == 200
        assert of_store(tmp_path, night_id).stages[3] == "R"

        with open_store(tmp_path, write=True) as store:
            store.delete(night_id)
        for what in "answers", "spectrogram":
            assert (await ask(what))[0] == 409

    async def main():
        async with TestClient(TestServer(app)) as client:
            await visit(client)

    asyncio.run(main())


def test_adapt_takes_the_checked_epochs_of_a_stores_reviewed_nights(tmp_path, run):
    state = tmp_path / "state"
    reviewed, other = (store_night(state, ["N2"] * 20, bed=bed) for bed in ("bed-1", "bed-2"))
    for night_id in reviewed, other:
        write_edf(recording_path(state, night_id), eeg_channel("C4-M1", 600))
    adapt = "adapt", "--scored", state, "-o", tmp_path / "model"
    assert "has both a recording and a review" in run(*adapt).errors[-1]
    review = review_of(state, reviewed)
    for epoch in range(14):
        review.set(epoch, "W")
    assert "14 scored and 6 unscored epochs.\n14 of the scored were picked" in run(*adapt).out
