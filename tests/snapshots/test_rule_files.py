"""A rules file is read as it was meant, or refused with the cause."""

import json
from datetime import UTC, datetime

import pytest

from tests.support.command import invoke
from tests.support.paths import STORED
from weblica.core.exchange import Exchange, Moment, Request
from weblica.core.io.files import read_json
from weblica.http.rules import Rule, Rules
from weblica.snapshots.format.manifest import Manifest, Visit
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot

SITE = "http://shop.test"
SEARCH, PAY, NOTE = f"GET {SITE}/search", f"POST {SITE}/pay", f"GET {SITE}/notes/*"
REQUESTS = [
    Request("GET", f"{SITE}/search?q=tea&_=1735689600000", (("X-Trace", "k3j9x7"), ("Accept", "*/*"))),
    Request("POST", f"{SITE}/pay", (), b'{"items": [{"id": "k3j9x7"}], "meta": {"at": 5}, "gift": true}'),
    Request("GET", f"{SITE}/notes/k3j9x7"),
]
IDLE = Rule(endpoint=f"PUT {SITE}/gone", field="q", treat="clock")
"""The release took it."""


def rule(endpoint, field, treat="any", **more):
    return {"endpoint": endpoint, "field": field, "treat": treat} | more


@pytest.fixture
def site(tmp_path):
    manifest = Manifest(start_url=f"{SITE}/", started=datetime(2025, 1, 1, tzinfo=UTC), seed=1, visits=(Visit(),))
    spool = Spool.create(tmp_path / "spool", manifest)
    for order, request in enumerate(REQUESTS):
        spool.add(Exchange(request, 200, (), spool.add_body(b"ok"), 0, Moment(2 * order), Moment(2 * order + 1)))
    write_snapshot(tmp_path / "site.wacz", spool, Rules([IDLE]))
    return tmp_path / "site.wacz"


def set_rules(site, content):
    site.with_name("rules.json").write_text(json.dumps(content))
    return invoke("rules", site, "--set", site.with_name("rules.json"))


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ([rule(SEARCH, "query.q"), rule(SEARCH, "query.q", "ignore")], "rules 1 and 2 are both for query.q"),
        ([rule(SEARCH, "header.x-trace"), rule(SEARCH, "header.X-Trace")], "rules 1 and 2"),
        ([{"endpoint": PAY, "role": "read"}, {"endpoint": PAY, "role": "write"}], "both give a role"),
        ([rule(SEARCH, "q")], "Write it as query.q"),
        ([rule(SEARCH, "qeury.q", "ignore")], "Did you mean query.q?"),
        ([rule(SEARCH, "header.accept", "ignore")], "the browser sets"),
        ([rule(f"POST {SITE}/search", "query.q")], "recorded with GET"),
        ([{"endpoint": f"GET {SITE}/pay", "role": "beacon"}], "recorded with POST"),
        ([rule(f"GET {SITE}/serch", "query.q")], f"Did you mean {SEARCH}?"),
        ([rule(SEARCH, "query.term")], "has the field query.term"),
        ([rule(SEARCH, "form.q", "ignore")], "has the field form.q"),
        ([rule(PAY, "json.meta", "ignore")], "Write json.meta.at"),
        ([rule(PAY, "json.gift")], "Write json.gift="),
        ([rule(NOTE, "path.3", "random")], "has no path.3"),
        ([rule(f"GET {SITE}/notes/k3j9x7", "path.2", "random")], "Write * in its place"),
        ([rule(SEARCH, "query.q", "clock")], "clock is for a time"),
        ([rule(SEARCH, "query.q", tolerence=3)], "did you mean tolerance?"),
    ],
)
def test_a_rule_that_would_have_no_effect_is_refused(site, rules, cause):
    before = site.read_bytes()
    result = set_rules(site, {"rules": rules})
    assert result.exit_code == 2 and cause in " ".join(result.stderr.split())
    assert site.read_bytes() == before


def test_a_misspelt_key_of_the_file_is_named(site):
    assert "did you mean version?" in set_rules(site, {"verison": 1, "rules": []}).stderr


def test_what_was_printed_is_taken_back_with_sound_rules_added(site):
    printed = json.loads(invoke("rules", site).stdout)
    added = [
        rule(SEARCH, "query._", "clock"),
        rule(SEARCH, "query.utm_source", "ignore"),
        rule(SEARCH, "header.X-Trace", "random"),
        rule(PAY, "json.items.*.id", "random"),
        rule(NOTE, "path.2", "random"),
        rule(NOTE, "query.**", "ignore"),
        {"endpoint": "POST http://stats.test/hit", "role": "beacon"},
    ]
    assert set_rules(site, {"version": "1", "rules": printed["rules"] + added}).exit_code == 0
    with Snapshot(site) as snapshot:
        assert len(snapshot.rules.all) == 8 and IDLE in snapshot.rules.all
        assert "header.x-trace" in [field.name for field in snapshot.rules.signature(REQUESTS[0]).volatile]


def test_version_2_is_read_and_is_written_only_where_it_is_needed():
    stored = read_json(STORED / "rules-2.json", "rules file")
    assert json.loads(json.dumps(Rules.from_json(stored, "").to_json())) == stored
    assert Rules([IDLE]).to_json()["version"] == 1
