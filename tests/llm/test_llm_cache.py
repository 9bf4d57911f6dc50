"""The reply cache."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.llm.test_llm import ask
from tests.support.paths import ROOT
from tests.support.scripted_model import ScriptedModel, in_turn
from weblica.core.errors import InputError
from weblica.llm import Completion, Model, user
from weblica.llm.cache import ReplyCache

STORED = ROOT / "tests" / "stored" / "replies-1.sqlite"
WRITER = """
import pathlib, sys
from weblica.llm import Completion
from weblica.llm.cache import ReplyCache
cache = ReplyCache(pathlib.Path(sys.argv[1]))
print(flush=True), input()
for number in range(20):
    cache.put(f"{sys.argv[2]}{number}", Completion(sys.argv[2]))
"""


def test_only_the_same_request_is_answered_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WEBLICA_HOME", str(tmp_path / "new"))
    with ScriptedModel(in_turn(*"123456")) as server, ScriptedModel(in_turn("other")) as other:
        model = server.model(cache=True)
        asked = [ask(model, "private"), ask(model, "private", seed=1), ask(model, [user("private", b"\x89PNG")])]
        assert [reply.text for reply in asked] == ["1", "2", "3"]
        assert ask(other.model(cache=True), "private").text == "other"
        again = ask(later := server.model(cache=True, max_tokens_total=0), "private")
    assert (again.text, again.cached, later.usage.cached_calls, later.usage.tokens) == ("1", True, 1, 0)
    assert b"private" not in (tmp_path / "new/replies.sqlite").read_bytes()


def test_a_fresh_call_neither_reads_nor_writes(tmp_path):
    with ScriptedModel(in_turn(*"1234")) as server:
        model = server.model(cache=tmp_path / "cache")
        assert [ask(model, fresh=fresh).text for fresh in (True, False, True, False)] == ["1", "2", "3", "2"]


def test_processes_share_a_new_file(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / "cache", name], **pipes) for name in "ab"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    assert [writer.communicate()[0] for writer in writers] == [b"", b""]
    cache = ReplyCache(tmp_path / "cache")
    assert all(cache.get(f"{name}{number}").text == name for name in "ab" for number in range(20))


def test_version_1_is_read_and_a_newer_or_damaged_file_is_refused(tmp_path):
    path = Path(shutil.copy(STORED, tmp_path))
    model = Model("scripted", "http://127.0.0.1:8000/v1", cache=path, max_tokens_total=0)  # so it can send nothing
    assert ask(model, "Name a fruit.", seed=1) == Completion("A pear.", "Any will do.", 4, 3, cached=True)

    with closing(sqlite3.connect(path)) as database:
        database.execute("pragma user_version = 2")
    assert isinstance(error := ask(model), InputError) and "Upgrade" in str(error)
    path.write_text("not a database" * 20)
    assert isinstance(error := ask(model), InputError) and "Delete it" in str(error)
    assert path.read_text() == "not a database" * 20


def test_a_file_that_has_lost_its_table_is_refused(tmp_path):
    path = Path(shutil.copy(STORED, tmp_path))
    with closing(sqlite3.connect(path)) as database:
        database.execute("drop table replies")
    with pytest.raises(InputError, match="Delete it"):
        ReplyCache(path).get("key")
