"""The command line: its help, its refusals, and what it leaves on disk however it ends."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest

import weblica
from tests.docs.examples import PAGES
from tests.support.command import invoke, refusal, running, until
from tests.support.origin import Origin
from tests.support.steps import click
from weblica.cli import main
from weblica.core.flow import load_flow
from weblica.snapshots.format.reader import MANIFEST, Snapshot

SITE = {"/": "<link rel=icon href=data:,><a href=/two>Onward</a>", "/two": "Zweite Seite, schön"}
FLOW = {"steps": [click("a", expect="schön")]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (path := tmp_path / "work").mkdir()
    monkeypatch.chdir(path)
    return path


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    origin = Origin(SITE)
    try:
        return Path(weblica.record(origin.url, tmp_path_factory.mktemp("cli") / "site.wacz", flows=[FLOW]).path)
    finally:
        origin.stop()


@pytest.fixture
def stopped_url(serve):
    (origin := serve({})).stop()
    return origin.url


def write_flow(flow):
    Path("flow.json").write_text(json.dumps(flow))
    return "flow.json"


COMMANDS = [
    f"{name} {inner}".strip() for name, command in main.commands.items() for inner in getattr(command, "commands", [""])
]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_is_in_the_docs(name):
    done = invoke(*name.split(), "--help")
    assert done.exit_code == 0 and "--json" in done.stdout
    assert not done.stdout.split("\n\n")[1].startswith("Options:")
    docs = "".join(page.read_text() for page in PAGES if page.name != "commands.md")
    assert f"weblica {name}" in docs


@pytest.mark.parametrize("group", [(), ("tasks",)])
def test_a_list_of_commands_cuts_no_sentence(group):
    listed = invoke(*group, "--help", terminal_width=60).stdout.partition("Commands:")[2]
    assert listed and "..." not in listed


def test_help_loads_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "weblica", "--help"], capture_output=True, text=True, check=True
    )
    loaded = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "click" in loaded
    assert not loaded & {"aiohttp", "mitmproxy", "PIL", "playwright", "pydantic", "rich", "openai", "fsspec", "warcio"}


def test_record_picks_a_fresh_name_and_inspect_and_check_agree_with_it(serve, folder):
    origin = serve(SITE)
    (taken := folder / "127.0.0.1.wacz").write_text("mine")
    recorded = json.loads(invoke("record", origin.url, "--json").stdout)
    origin.stop()
    assert recorded["path"] == "127.0.0.1-2.wacz" and taken.read_text() == "mine"
    inside = json.loads(invoke("inspect", recorded["path"], "--json").stdout)
    assert (inside["digest"], inside["start_url"], inside["responses"]) == (recorded["digest"], f"{origin.url}/", 1)
    assert recorded["digest"] in invoke("inspect", recorded["path"]).stdout


def test_a_failed_check_exits_with_1_and_still_prints_json(snapshot):
    done = invoke("check", snapshot, "--flow", write_flow({"steps": [{"do": "goto", "path": "/three"}]}), "--json")
    printed = json.loads(done.stdout)
    assert (done.exit_code, printed["ok"], printed["misses"], printed["identical"]) == (1, False, 1, True)


def test_an_unreachable_site_is_one_message_and_leaves_nothing(stopped_url, folder):
    assert "nothing answers there" in refusal(1, "record", stopped_url)
    assert not list(folder.iterdir())


@pytest.mark.parametrize("url", ["not a url", "ftp://127.0.0.1/", "file:///nowhere", "http://", "http://[::1"])
def test_a_bad_url_is_bad_input(url, folder):
    assert "is not a web address" in refusal(2, "record", url)
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "not valid JSON"),
        (b'{"steps": [\n{"do": "back"}\n{"do": "back"}]}', "line 3"),
        (b"[]", "no list of steps"),
        (b'{"steps": [{"do": "back"}, {"do": "clik"}]}', "step 2"),
        (b'{"steps": [{"do": "click"}]}', "give a target"),
        (b'{"steps": ["back"]}', "an action looks like"),
        (b'{"version": 2, "steps": []}', "Upgrade Weblica"),
        (b'{"name": "caf\xe9", "steps": []}', "Save it as UTF-8"),
    ],
)
def test_a_malformed_flow_is_refused_before_the_site_is_touched(content, said, serve):
    origin = serve(SITE)
    Path("flow.json").write_bytes(content)
    message = refusal(2, "record", origin.url, "--flow", "flow.json")
    assert said in message and "flow.json" in message and not origin.connections


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_flow_saved_on_windows_is_the_same_flow(encoding):
    Path("flow.json").write_text(json.dumps(FLOW, indent=2, ensure_ascii=False), encoding, newline="\r\n")
    assert load_flow("flow.json").steps == load_flow(FLOW).steps


def test_a_missing_browser_names_the_remedy(snapshot, folder):
    bare = {"PATH": str(folder), "PLAYWRIGHT_BROWSERS_PATH": str(folder), "WEBLICA_BROWSER": None}
    assert "playwright install" in refusal(1, "check", snapshot, env=bare)
    done = invoke("doctor", "--json", env=bare)
    printed = json.loads(done.stdout)
    [failed] = [finding for finding in printed["findings"] if finding["needed"] and not finding["ok"]]
    assert (done.exit_code, printed["ok"], failed["name"]) == (1, False, "browser")
    assert "playwright install" in failed["detail"]


def test_doctor_finds_exact_mode():
    done = invoke("doctor", "--json")
    assert done.exit_code == 0 and json.loads(done.stdout)["ok"] and json.loads(done.stdout)["exact"]
    assert {one["name"]: one["ok"] for one in json.loads(done.stdout)["findings"]}["sandbox"]
    assert "without its sandbox" in done.stdout or os.geteuid() != 0


def rezipped(source, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile("bad.wacz", "w") as new:
        for name in old.namelist():
            if (content := change(name, old.read(name))) is not None:
                new.writestr(name, content)


def newer(name, content):
    return json.dumps(json.loads(content) | {"format": 99}) if name == MANIFEST else content


@pytest.mark.parametrize("command", ["inspect", "check", "replay", "rules"])
@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda good: None, "No such file"),
        (lambda good: Path("bad.wacz").mkdir(), "Is a directory"),
        (lambda good: Path("bad.wacz").touch(), "is not a snapshot"),
        (lambda good: Path("bad.wacz").write_text("<html>"), "is not a snapshot"),
        (lambda good: Path("bad.wacz").write_bytes(good.read_bytes()[:2000]), "cut short"),
        (lambda good: rezipped(good, lambda name, content: b"{" if name == MANIFEST else content), "is damaged"),
        (lambda good: rezipped(good, newer), "Upgrade Weblica"),
    ],
    ids=["absent", "folder", "empty", "html", "cut", "damaged", "newer"],
)
def test_a_file_that_is_no_usable_snapshot_is_one_message(command, spoil, said, snapshot):
    spoil(snapshot)
    message = refusal(2, command, "bad.wacz")
    assert said in message and "bad.wacz" in message


@pytest.mark.long
def test_an_existing_snapshot_is_replaced_only_by_force_and_by_success(serve, stopped_url, folder):
    origin, kept = serve(SITE), folder / "site.wacz"
    kept.write_text("precious")
    assert "--force" in refusal(2, "record", origin.url, "-o", kept)
    refusal(1, "record", stopped_url, "-o", kept, "--force")
    flow = write_flow({"steps": [click("div >> ]")]})
    message = refusal(1, "record", origin.url, "-o", kept, "--force", "--flow", flow)
    assert "Step 1" in message and "div >> ]" in message and "Onward" in message
    assert kept.read_text() == "precious" and not Path(f"{kept}.partial").exists()
    assert invoke("record", origin.url, "-o", kept, "--force").exit_code == 0
    assert zipfile.is_zipfile(kept)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
@pytest.mark.long
def test_a_recording_that_is_cut_short_is_saved_and_leaves_no_process(ending, serve, tmp_path, folder):
    origin = serve(SITE | {"/slow": lambda _: asyncio.Event().wait()})
    flow = write_flow({"steps": [*FLOW["steps"], {"do": "goto", "path": "/slow"}]})
    with running(tmp_path, "record", origin.url, "--flow", flow, "-o", "site.wacz", "--json") as command:
        until(lambda: "GET /slow" in origin.requests, "the slow page")
        started = command.descendants()
        command.process.send_signal(ending)
        command.process.wait(120)
        until(lambda: not any(map(is_alive, started)), "the browser and the proxy to end", 30)
        if ending == signal.SIGKILL:
            assert "weblica recover" in refusal(2, "record", origin.url, "-o", "site.wacz")
            saved = json.loads(invoke("recover", "site.wacz.partial", "--json").stdout)
        else:
            saved = command.result()
    origin.stop()
    assert len(started) >= 3 and saved["warnings"] and saved["check"] is None
    assert sorted(path.name for path in folder.iterdir()) == ["flow.json", "site.wacz"]
    with Snapshot("site.wacz") as opened:
        assert len(opened.manifest.visits[0].flow.steps) == 1
    assert weblica.check("site.wacz", runs=1).ok


def test_recover_refuses_an_ordinary_folder(folder):
    assert "not an unfinished recording" in refusal(2, "recover", folder)


def test_the_model_to_train_is_not_taken_for_a_judge():
    weblica.save_tasks("open.jsonl", [weblica.Task(id="a", instruction="Look", url="http://shop.test/")])
    assert "Give --judge-model" in refusal(2, "train", "open.jsonl", "--preset", "cpu", "--model", "mine")
