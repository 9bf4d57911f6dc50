"""Files of every format version must keep working. Add one for each new version, and never change these."""

import weblica
from tests.support.paths import STORED
from tests.support.steps import click, take
from weblica.core.io.files import read_json
from weblica.env.web.miss_log import read_misses
from weblica.http.rules import Rules
from weblica.snapshots.format import index
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot

SNAPSHOT = STORED / "snapshot-1.wacz"
DIGEST = "aa0c4e59aa0f87533457555e3828dbcc80b86ffe4c88f9a0edab22cf9afddf7b"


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


def test_an_index_from_other_matching_is_made_again(monkeypatch):
    monkeypatch.setattr(index, "MATCHING_VERSION", index.MATCHING_VERSION + 1)
    monkeypatch.setattr("weblica.snapshots.format.entries.guess_role", lambda *_, **__: "beacon")
    with Snapshot(SNAPSHOT) as snapshot:
        assert [entry.role for entry in snapshot.index.entries()] == ["beacon"] * 5


def test_a_version_1_miss_log_is_read():
    [miss] = read_misses(STORED / "misses-1.jsonl")
    assert (miss.method, miss.url.rpartition("/")[2]) == ("GET", "absent")
