"""The run store's transactions, and what it and the reply cache ask of sqlite-utils."""

import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.scripted_judge import episode_on, screen, stored_run
from weblica.core.errors import InputError
from weblica.llm import Completion
from weblica.llm.cache import ReplyCache
from weblica.rollout.runs.store import WritableRun

SEEN = [screen(1), screen(2)]


def other_connection(folder):
    return closing(sqlite3.connect(folder / "episodes.sqlite", isolation_level=None))


def refuse_inserts(folder, table, condition):
    with other_connection(folder) as database:
        database.execute(
            f"create trigger refuse before insert on {table} when {condition} begin select raise(abort, 'no'); end"
        )


def test_a_revision_that_fails_in_a_later_batch_changes_nothing(tmp_path):
    folder = stored_run(tmp_path / "run", ["old"])
    refuse_inserts(folder, "episodes", "new.attempt = 249")
    with WritableRun(folder) as run:
        with pytest.raises(InputError):
            run.revise([episode_on(SEEN, attempt=attempt, answer="new") for attempt in range(250)])
        assert [episode.answer for episode in run.episodes()] == ["old"]


def test_an_episode_is_not_stored_without_its_pages(tmp_path):
    folder = stored_run(tmp_path / "run", ["old"])
    refuse_inserts(folder, "pages", "true")
    with WritableRun(folder) as run:
        with pytest.raises(InputError):
            run.add(episode_on(SEEN, answer="new"), SEEN)
        assert [episode.answer for episode in run.episodes()] == ["old"]


def test_threads_wait_for_another_writer(tmp_path):
    folder = stored_run(tmp_path / "run", ["old"])
    with WritableRun(folder) as run, ThreadPoolExecutor(4) as threads, other_connection(folder) as database:
        database.execute("begin immediate")
        adding = [threads.submit(run.add, episode_on(SEEN, attempt=attempt), SEEN) for attempt in range(1, 5)]
        time.sleep(0.3)
        database.execute("commit")
        for future in adding:
            future.result()
        assert [episode.attempt for episode in run.episodes()] == [0, 1, 2, 3, 4]


def test_no_plugin_of_sqlite_utils_is_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr("sqlite_utils.db.ensure_plugins_loaded", lambda: pytest.fail("plugins were loaded"))
    stored_run(tmp_path / "run", ["a"])
    ReplyCache(tmp_path / "replies.sqlite").put("key", Completion("text"))


def test_sqlite_utils_is_not_imported_before_a_store_is_opened():
    code = "import sys; from weblica import Model, Run; Model('m'); sys.exit('sqlite_utils' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
