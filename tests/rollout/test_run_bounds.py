"""Whatever a run stores can be read back, and one bad episode does not cost the others."""

import json
import sqlite3
import zlib
from contextlib import closing

import pytest

import weblica
from tests.support.command import invoke
from tests.support.scripted_judge import episode_on, screen, stored_run
from tests.support.steps import goto, take
from weblica.core.episode import Episode
from weblica.env.web import miss_log
from weblica.rollout.runs import store


def change(run, statement, *values):
    with closing(sqlite3.connect(run / "episodes.sqlite")) as database, database:
        database.execute(statement, values)


def test_long_texts_share_their_room_and_short_ones_stay_whole(monkeypatch):
    monkeypatch.setattr(store, "ALL_TEXTS", 5000)
    first, short, second = store.bounded_texts(["a" * 9000, "b" * 1000, "c" * 3000])
    assert first == "a" * 2000 + "\n[7,000 more characters were not kept]" and second.startswith("c" * 2000 + "\n[")
    assert short == "b" * 1000


def test_an_episode_says_if_an_action_was_cut(monkeypatch):
    episode = episode_on([screen(1), screen(2)], answer="a" * 2_000_000)
    kept = Episode.model_validate(store.bounded_episode(episode))
    assert len(kept.answer) < 1_000_100 and kept.turns == episode.turns and not kept.altered
    monkeypatch.setattr(store, "ALL_ACTIONS", 5000)
    assert Episode.model_validate(store.bounded_episode(episode)).altered


def test_the_bounds_keep_a_record_readable():
    longest_escape = len(json.dumps("\U0001f600")) - 2
    assert (store.ALL_TEXTS + store.ALL_ACTIONS) * longest_escape < store.MAX_RECORD_BYTES


def test_pages_that_were_stored_without_a_bound_are_read_whole(tmp_path):
    run, page = stored_run(tmp_path / "run", ["a"]), {"screenshot": "", "url": "https://a.example/", "title": ""}
    change(
        run,
        "update pages set record = ?",
        zlib.compress(json.dumps([page | {"text": "a" * 35_000_000}] * 2).encode(), 1),
    )
    with weblica.Run(run) as opened:
        assert [len(seen.text) for seen in opened.stored_observations(opened.episodes()[0])] == [35_000_000] * 2


def test_a_damaged_or_oversized_episode_is_named_and_the_others_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_RECORD_BYTES", 1 << 20)
    run = stored_run(tmp_path / "run", ["a", "b", "c"], truths=["success"] * 3)
    change(run, "update pages set record = ? where attempt = 0", zlib.compress(b"[" + b" " * (2 << 20) + b"]"))
    change(run, "update episodes set record = ? where attempt = 1", b"torn")
    with weblica.Run(run) as opened, pytest.warns(UserWarning, match="damaged episodes, which are left out: 1"):
        assert [episode.answer for episode in opened.episodes()] == ["a", "c"]
    change(run, "delete from episodes where attempt = 1")
    exported = json.loads(invoke("sft", run, "-o", tmp_path / "rows.jsonl", "--json").stdout)
    assert exported["episodes"] == 1 and "damaged" in exported["skipped"][0]["reason"]


def test_a_full_miss_log_says_so_and_stays_readable(serve, record, make, tmp_path, monkeypatch):
    env = make(record(serve({"/": "Teas"})), miss_log=(log := tmp_path / "misses.jsonl"))
    take(env, goto("/first"))
    monkeypatch.setattr(miss_log, "MAX_LOG_BYTES", log.stat().st_size)
    with pytest.warns(UserWarning, match="takes no more"):
        take(env, goto("/second"))
    assert [miss.url.rpartition("/")[2] for miss in miss_log.read_misses(log)] == ["first"]
