"""Files of every format version must keep working. Add one for each new version, and never change these."""

import weblica
from tests.support.paths import STORED
from tests.support.steps import click, fill, goto, take
from weblica.core.io.files import read_json
from weblica.env.web.miss_log import read_misses
from weblica.http.rules import Rules
from weblica.snapshots.format import index
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot
from weblica.snapshots.verify import verify

SNAPSHOT = STORED / "snapshot-1.wacz"
DIGEST = "aa0c4e59aa0f87533457555e3828dbcc80b86ffe4c88f9a0edab22cf9afddf7b"
DIGEST_2 = "5a57fd8d38756a924a3c402e98568fc00ff8e03fd1496e850cbfff62693ca39d"


def test_version_1_replays_with_its_rules_state_and_socket(make):
    env = make(SNAPSHOT, seed=3)
    assert take(env, click("#show"))[0].text.split() == ["online", "Add", "Show", "[]"]
    assert take(env, click("#add"), click("#show"))[0].text.endswith('["pear"]')
    assert weblica.check(SNAPSHOT, [STORED / "flow-1.json"], runs=1).ok


def test_version_1_content_keeps_its_digest(tmp_path):
    with Snapshot(SNAPSHOT) as snapshot:
        write_snapshot(tmp_path / "copy.wacz", snapshot, Rules.from_json(read_json(STORED / "rules-1.json", ""), ""))
        write_snapshot(tmp_path / "recovered.wacz", Spool(STORED / "spool-1"))
    for path in (SNAPSHOT, tmp_path / "copy.wacz", tmp_path / "recovered.wacz"):
        with Snapshot(path) as snapshot:
            assert snapshot.digest == DIGEST


def test_format_2_replays_with_its_findings_and_names_what_is_inferred(make):
    env = make(STORED / "snapshot-2.wacz")
    assert take(env, goto("/search?q=Trowel"))[0].text == "One trowel for Trowel"
    assert take(env, goto("/"), fill("[name=text]", "Buy seeds"), click("#note"))[0].text.startswith("Saved. Buy seeds")
    assert take(env, goto("/notes"))[0].text.startswith("Buy seeds")
    observation, info = take(env, click("text=About"))
    assert observation.text.split() == ["1", "note", "Since", "1990"]
    [inferred] = info["inexact"]
    assert inferred["why"] == "inferred" and inferred["evidence"].startswith("each showed the edit; it alone changed")
    assert "only before writes" in take(env, goto("/"))[1]["misses"][0]["reason"]


def test_format_2_with_rules_of_version_3_keeps_its_digest(tmp_path):
    stored = read_json(STORED / "rules-3.json", "")
    rules = Rules.from_json(stored, "")
    assert rules.to_json() == stored and stored["version"] == 3
    with Snapshot(STORED / "snapshot-2.wacz") as snapshot:
        assert snapshot.manifest.format == 2
        write_snapshot(tmp_path / "copy.wacz", snapshot, rules)
    for path in (STORED / "snapshot-2.wacz", tmp_path / "copy.wacz"):
        assert (verify(path).ok, verify(path).digest) == (True, DIGEST_2)


def test_format_2_with_a_grown_visit_plays_the_tasks_that_are_pinned_to_its_parent_of_version_1():
    snapshot = {"path": STORED / "snapshot-2-grown.wacz", "digest": DIGEST}
    with weblica.make(weblica.Task(id="a", instruction="Look.", url="/new.txt", snapshot=snapshot)) as env:
        assert env.reset()[0].text == "From the app" and verify(snapshot["path"]).ok
        assert take(env, goto("/"), click("#add"), click("#show"))[0].text.endswith('["pear"]')


def test_an_index_from_other_matching_is_made_again(monkeypatch):
    monkeypatch.setattr(index, "MATCHING_VERSION", index.MATCHING_VERSION + 1)
    monkeypatch.setattr("weblica.snapshots.format.entries.guess_role", lambda *_, **__: "beacon")
    with Snapshot(SNAPSHOT) as snapshot:
        assert [entry.role for entry in snapshot.index.entries()] == ["beacon"] * 5


def test_a_version_1_miss_log_is_read():
    [miss] = read_misses(STORED / "misses-1.jsonl")
    assert (miss.method, miss.url.rpartition("/")[2]) == ("GET", "absent")
