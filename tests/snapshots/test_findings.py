"""Findings, and visits that begin after others, survive whatever is done to a snapshot."""

import json

import pytest

import weblica
from tests.support.command import invoke, refusal
from tests.support.foreign import entry, har
from tests.support.forging import members
from tests.support.handmade import MISS, SITE, Answered, get, handmade, played, post, visit
from tests.support.steps import click, goto, take
from weblica.http.findings import Effect, Findings, History, Join
from weblica.http.kinds import kind_of
from weblica.http.rules import Rules
from weblica.snapshots.compare.diff import diff
from weblica.snapshots.compare.merge import merge
from weblica.snapshots.exporter import export
from weblica.snapshots.format.manifest import Visit
from weblica.snapshots.format.reader import RULES, Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot
from weblica.snapshots.importer.job import import_archives
from weblica.snapshots.redaction.redact import redacted
from weblica.snapshots.verify import verify

HOME, CART, ABOUT = get("/"), get("/cart"), get("/about")
SIGN_IN, OAK, QUICKLY = post("/login", "user=ann"), post("/add", "item=oak"), post("/add", "item=oak&quick=1")


@pytest.fixture
def site(tmp_path):
    return handmade(
        tmp_path / "site.wacz",
        visit((HOME, "Guest: home"), (ABOUT, "Guest: about"), (SIGN_IN,), (OAK,)),
        visit(after=(0, 2)),
        visit((CART, "oak"), after=(0, 3)),
        visit((QUICKLY,), after=(1, 0)),
        effects=[Effect(visit=1, kinds=(kind_of(ABOUT),), edit=(("Guest", "Ann"),), why="named")],
        joins=[Join(visit=3, same_as=2, why="joined")],
    )


def assert_whole(path):
    assert verify(path).ok
    assert played(path, SIGN_IN, ABOUT) == ("Ann: about", "named")
    assert played(path, SIGN_IN, QUICKLY, CART) == ("oak", "joined")
    assert played(path, CART)[0] == played(path, SIGN_IN, CART)[0] == MISS


@pytest.fixture
def other(tmp_path):
    visits = visit((get("/help"), "Help"), (post("/ask", "q=1"),)), visit(after=(0, 1))
    return handmade(tmp_path / "other.wacz", *visits, effects=[Effect(visit=1, kinds=(kind_of(get("/help")),))])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("join", [merge, import_archives])
def test_they_follow_their_visits_into_a_joined_snapshot(site, other, tmp_path, join, order):
    joined = join([site, other][::order], tmp_path / "joined.wacz").path
    assert_whole(joined)
    assert played(joined, post("/ask", "q=1"), get("/help"))[0] == "Help"


def test_an_archive_can_be_imported_beside_them(site, tmp_path):
    (tmp_path / "more.har").write_bytes(har(entry(f"{SITE}/more", "More")))
    assert_whole(import_archives([site, tmp_path / "more.har"], tmp_path / "more.wacz").path)


def test_recording_into_a_snapshot_keeps_them(serve, record, make, tmp_path):
    origin = serve({"/": "<form method=post action=/add><button>Add</button></form>", "/add": "Added", "*": "Other"})
    with Snapshot(record(origin, [click("button")], stop=False).path) as recorded:
        spool = Spool.create(tmp_path / "spool", recorded.manifest)
        spool.add_all(recorded)
        visits = (*recorded.manifest.visits, Visit(after=(0, 1)))
        effect = Effect(visit=len(visits) - 1, kinds=(f"GET {origin.url}/later",), why="alike")
        spool.save_manifest(recorded.manifest.model_copy(update={"visits": visits}))
        rules = Rules(recorded.rules.all, Findings(effects=(effect,)) + recorded.rules.findings)
        write_snapshot(tmp_path / "base.wacz", spool, rules)
    extended = weblica.record(into=tmp_path / "base.wacz", flows=[{"steps": [goto("/later")]}])
    origin.stop()
    observation, info = take(make(extended), click("button"), goto("/later"))
    assert (observation.text, info["inexact"][0]["evidence"]) == ("Other", "alike")


def test_a_rules_file_keeps_replaces_or_drops_the_findings(site, tmp_path):
    def set_rules(content):
        (tmp_path / "rules.json").write_text(json.dumps(content))
        assert invoke("rules", site, "--set", tmp_path / "rules.json").exit_code == 0

    printed = json.loads(invoke("rules", site).stdout)
    rules = [{"endpoint": f"GET {SITE}/about", "field": "query.x", "treat": "ignore"}]
    for content in {"rules": rules}, printed:
        set_rules(content)
        assert_whole(site)
    set_rules(printed | {"findings": {}})
    assert verify(site).ok and played(site, SIGN_IN, ABOUT)[0] == MISS
    assert played(site, SIGN_IN, OAK, CART)[0] == "oak"


@pytest.mark.parametrize(
    ("findings", "message"),
    [
        ({"effects": [{"visit": 4, "kinds": []}]}, "effect 1: there is no visit 4"),
        ({"effects": [{"visit": 1, "since": 9, "kinds": []}]}, "there is no visit 9"),
        ({"joins": [{"visit": 2, "same_as": 3}]}, "same_as must be less than visit"),
        ({"cookies": [{"name": "a", "does": "much"}]}, "findings: "),
        ({"guesses": []}, "findings: "),
    ],
)
def test_a_finding_that_cannot_hold_is_refused(site, tmp_path, findings, message):
    (tmp_path / "rules.json").write_text(json.dumps({"rules": [], "findings": findings}))
    assert message in refusal(2, "rules", site, "--set", tmp_path / "rules.json")


def test_only_a_wacz_is_exported_with_them(site, tmp_path):
    copy = export(site, tmp_path / "copy.wacz")
    assert_whole(copy.path)
    assert copy.warnings == []
    for name in ("site.har", "site.warc"):
        exported = export(site, tmp_path / name)
        assert exported.responses == 6 and "Findings" in exported.warnings[0]


def test_a_copy_does_not_differ(site, tmp_path):
    assert diff(site, export(site, tmp_path / "copy.wacz").path).identical


def test_a_secret_in_a_finding_is_replaced_and_its_edit_still_fits(tmp_path):
    guest, ann, quoted = "k3J9x7Q1z8W2m5N6p4R0", "a1B2c3D4e5F6g7H8i9J0", "Zq8Lm2Xv7Rt4Yp9Wk3Hd"
    old, new, trail = (f'<input name="csrf_token" value="{token}">' for token in (guest, ann, quoted))
    site = handmade(
        tmp_path / "clear.wacz",
        visit(Answered(ABOUT, f"{old}About", headers={"Set-Cookie": f"session={guest}"}), (SIGN_IN,)),
        visit(after=(0, 1)),
        effects=[Effect(visit=1, kinds=(kind_of(ABOUT),), edit=((old, f"Ann {new}"),), why=f"seen with {guest}")],
        histories=[History(start="<nav>", least=f"<nav>{trail}</nav>")],
        redacted=False,
    )
    with Snapshot(site) as snapshot, redacted(snapshot) as contents:
        write_snapshot(tmp_path / "safe.wacz", contents)
    stored = members(tmp_path / "safe.wacz")[RULES].decode()
    assert [token for token in (guest, ann, quoted) if token in stored] == []
    shown, _ = played(tmp_path / "safe.wacz", SIGN_IN, ABOUT)
    assert shown.startswith('Ann <input name="csrf_token"') and shown.endswith("About")
    assert verify(tmp_path / "safe.wacz").ok
