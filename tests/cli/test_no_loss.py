"""No command costs the user a file, an edit or finished work, and a full disk is named."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest

import weblica
from tests.support.command import WEBLICA, invoke, refusal
from tests.support.made import digest_of, made
from tests.support.steps import click
from weblica.core.io.job_folder import lock_folder
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.library.library import add_to_library, kept_beside, library_folder, library_path
from weblica.synth.folder import SiteFolder, SiteNote, SynthSettings

RULES = {"rules": [{"endpoint": "GET http://shop.test/", "role": "read"}]}
SETTINGS = SynthSettings(skills=["nav"], seed=0, writer="generator")


@pytest.fixture(autouse=True)
def own_library(tmp_path, monkeypatch):
    monkeypatch.setattr("weblica.snapshots.library.library.user_folder", lambda: tmp_path / "home")
    monkeypatch.chdir(tmp_path)
    Path("rules.json").write_text(json.dumps(RULES))


def block_library(*_):
    shutil.rmtree(library_folder(), ignore_errors=True)
    library_folder().parent.mkdir(exist_ok=True)
    library_folder().write_text("a file is in the way")


def swap_copy(digest):
    made(Path("other.wacz"), b"other")
    Path("other.wacz").replace(library_path(digest))


def cut_copy(digest):
    library_path(digest).unlink()
    library_path(digest).write_bytes(b"PK")


@pytest.mark.parametrize("harm", [block_library, swap_copy, cut_copy])
def test_a_replaced_snapshot_is_still_found_whatever_ails_the_library(harm):
    parent = made(path := Path("shop.wacz"))
    path.chmod(0o600)
    add_to_library(path)
    harm(parent)
    assert invoke("rules", path, "--set", "rules.json").exit_code == 0
    assert digest_of(path) != parent and digest_of(find_snapshot(path, parent)) == parent
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_snapshot_that_can_be_kept_nowhere_stays_and_the_recording_goes_beside_it(serve):
    origin = serve({"*": "a page"})
    parent = made(path := Path("shop.wacz"), site=f"{origin.url}/")
    block_library()
    kept_beside(path, parent).write_text("mine")
    grown = weblica.record(f"{origin.url}/more", into=path)
    assert grown.path == "shop-2.wacz" and "left as it is" in " ".join(grown.warnings)
    assert digest_of(path) == parent and kept_beside(path, parent).read_text() == "mine"


def test_a_file_that_appears_during_a_recording_stays(serve):
    def page(_):
        Path("site.wacz").write_text("mine")
        return "a page"

    recorded = weblica.record(serve({"/": page}).url, "site.wacz")
    assert recorded.path == "site-2.wacz" and recorded.check.ok and Path("site.wacz").read_text() == "mine"


def test_a_failing_flow_does_not_cost_the_visits_before_it(serve):
    origin = serve({"/": "<a href=/two>on</a>", "/two": "two"})
    flows = [{"steps": [click("a")]}, {"steps": [click("div >> ]")]}]
    with pytest.raises(weblica.WeblicaError, match="What had been recorded is in site-unfinished.wacz"):
        weblica.record(origin.url, "site.wacz", flows=flows)
    assert [path.name for path in Path().glob("site*")] == ["site-unfinished.wacz"]
    with Snapshot("site-unfinished.wacz") as saved:
        assert f"{origin.url}/two" in {exchange.request.url for exchange in saved.exchanges()}


def test_recover_leaves_a_running_recording_alone_and_keeps_the_parent_that_it_replaces():
    parent = made(path := Path("shop.wacz"))
    with Snapshot(path) as snapshot:
        spool = Spool.create(Path("shop.wacz.partial"), snapshot.manifest.model_copy(update={"parents": (parent,)}))
        spool.add_all(snapshot)
    with lock_folder(spool.folder):
        assert "Another job" in refusal(2, "recover", spool.folder, "--force")
    assert invoke("recover", spool.folder, "--force").exit_code == 0
    assert digest_of(path) != parent and find_snapshot(path, parent) == library_path(parent)


@pytest.mark.parametrize("theirs", ["names/shop.json", "cards", "snapshots/old.wacz"])
def test_push_makes_no_store_over_other_files(theirs):
    made(Path("shop.wacz"))
    (file := Path("project", theirs)).parent.mkdir(parents=True)
    file.write_text("mine")
    before = sorted(Path("project").rglob("*"))
    assert "is not a store" in refusal(2, "push", "shop.wacz", "project")
    assert file.read_text() == "mine" and sorted(Path("project").rglob("*")) == before


def test_push_makes_a_store_beside_files_that_are_not_in_its_way():
    digest = made(Path("shop.wacz"))
    assert weblica.push("shop.wacz", ".").copied == 1 and weblica.pull(".", "shop").digest == digest


def test_the_demo_replaces_no_picture():
    Path("step-1.png").write_text("mine")
    assert "step-1.png exists" in refusal(2, "demo", "-o", ".")


def task(id, instruction="Look."):
    return {"version": 1, "id": id, "instruction": instruction, "url": "http://shop.test/"}


def synthesize(*numbers):
    """A run that makes these sites, with two tasks each."""
    with SiteFolder.claimed_for_run(Path("made"), SETTINGS) as folder:
        for number in numbers:
            (draft := folder.scratch / "draft.wacz").write_text(f"site {number}")
            name, tasks = folder.name_for(draft, f"{number:04}"), [task(f"{number}a"), task(f"{number}b")]
            folder.store(SiteNote(number=number, skills=[], snapshot=name, tasks=tasks), draft)
    return [(task.id, task.instruction) for task in weblica.load_tasks("made")]


def ids(tasks):
    return " ".join(id for id, _ in tasks)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("has_record", [True, False])
def test_synth_keeps_what_was_added_changed_and_removed(encoding, has_record):
    synthesize(0, 1, 2)
    if not has_record:
        Path("made/sites/listed.json").unlink()
    mine = [task("mine", "Écris."), task("1b", "Look closer."), task("1a"), task("0b")]
    (file := Path("made/tasks.jsonl")).write_bytes(edited := "\r\n".join(map(json.dumps, mine)).encode(encoding))
    synthesize()
    assert file.read_bytes() == edited
    grown = synthesize(3)
    assert grown[:2] == [("mine", "Écris."), ("1b", "Look closer.")] and ids(grown) == "mine 1b 1a 0b 3a 3b"
    Path("made/0001.wacz").unlink()
    assert ids(synthesize()) == "mine 1b 0b 3a 3b"
    file.unlink()
    assert ids(synthesize()) == "0a 0b 2a 2b 3a 3b"


def test_synth_lists_the_sites_of_a_killed_run_in_order_and_replaces_no_snapshot():
    synthesize(1)
    listed = Path("made/tasks.jsonl").read_bytes()
    synthesize(2)
    Path("made/tasks.jsonl").write_bytes(listed)
    Path("made/sites/listed.json").unlink()
    Path("made/sites/unfinished").mkdir()
    Path("made/0000.wacz").write_text("mine")
    assert ids(synthesize(0)) == "0a 0b 1a 1b 2a 2b" and Path("made/0000.wacz").read_text() == "mine"


@pytest.mark.parametrize(
    "command", ["export shop.wacz -o out/x.har", "merge shop.wacz big.wacz -o out/x.wacz", "push big.wacz out"]
)
def test_a_full_disk_is_named_and_nothing_is_left(command):
    """No file can grow past a limit, which fails as a full disk does."""
    made(Path("shop.wacz"), random.Random(0).randbytes(90_000))
    made(Path("big.wacz"), random.Random(1).randbytes(200_000), seed=2)
    Path("out").mkdir()
    done = subprocess.run(
        ["/bin/sh", "-c", 'ulimit -f 200; exec "$@"', "sh", *WEBLICA, *command.split()],
        capture_output=True,
        text=True,
        check=False,
    )
    message = done.stderr.splitlines()[-1]
    assert done.returncode == 1 and "File too large" in message and "out" in message, done.stderr
    assert not [path for path in Path("out").rglob("*") if path.is_file() and path.name != "weblica-store.json"]
