"""`push` and `pull`, against a folder, a web server and an S3 server."""

import base64
import json
import os
import random
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import fsspec
import pytest
from aiohttp import web

import weblica
from tests.support.command import invoke, refusal, until
from tests.support.made import digest_of, made
from tests.support.paths import ROOT, STORED
from tests.support.steps import click
from weblica.core.task import SnapshotRef, Task
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.library.library import add_to_library, library_path, list_library
from weblica.snapshots.stores.store import list_store
from weblica.snapshots.verify import verify
from weblica.tasks.files import load_tasks, save_tasks
from weblica.workflows.share import pull, push

MOTO = ROOT / ".tools/moto/bin/moto_server"


@pytest.fixture(autouse=True)
def move_to(tmp_path, monkeypatch):
    """Goes on with another person's library."""

    def move(home):
        monkeypatch.setattr("weblica.snapshots.library.library.user_folder", lambda: tmp_path / home)

    monkeypatch.chdir(tmp_path)
    move("home")
    return move


@pytest.fixture
def s3(tmp_path, monkeypatch):
    if not MOTO.exists():
        pytest.skip("moto's server is absent; `make test` installs it")
    with (log := tmp_path / "moto.log").open("w") as output:
        server = subprocess.Popen([MOTO, "-H", "127.0.0.1", "-p", "0"], stdout=output, stderr=output)
    try:
        endpoint = until(lambda: re.search(r"http://127\.0\.0\.1:\d+", log.read_text()), "moto's server")[0]
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            monkeypatch.delenv(name)
        settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy"}
        settings |= {"EC2_METADATA_DISABLED": "true", "CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
        for name, value in (settings | {"DEFAULT_REGION": "us-east-1"}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        fsspec.filesystem("s3").mkdir("team")
        yield "s3://team/snapshots"
    finally:
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        server.kill()
        server.wait()


def files(request):
    """A web server that lists no folders."""
    return web.FileResponse(path) if (path := Path("store" + request.path)).is_file() else None


def done(*arguments):
    result = invoke(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.long
def test_a_pulled_snapshot_gives_the_same_pixels(serve, record, make, s3, move_to):
    recorded = record(serve({"/": "<a href=/two>Onward</a>", "/two": "There"}), [click("a")])
    with Snapshot(recorded.path) as snapshot:
        screen = snapshot.screen("0-0.png")
    for store in ("store", s3):
        assert [done("push", source, store)["copied"] for source in ("site-0", recorded.path)] == [1, 0]
        assert [row["digest"] for row in done("ls", "--store", store)["snapshots"]] == [recorded.digest]
    Path(recorded.path).unlink()
    ways = {"store": "site-0", serve({"*": files}).url: recorded.digest, s3: recorded.digest[:8]}
    for number, (store, wanted) in enumerate(ways.items()):
        move_to(f"home-{number}")
        assert [done("pull", store, wanted)["copied"] for _ in range(2)] == [1, 0]
        check = done("check", "site-0", "--runs", 1)
        assert check["ok"] and not check["flows"][0]["unlike_recording"]
        assert make(find_snapshot("site-0")).first[0].screenshot == screen
    assert "has no absent" in refusal(2, "pull", s3, "absent")
    assert "bucket does not exist" in refusal(1, "push", "site-0", "s3://other/snapshots")
    assert "no store at" in refusal(2, "pull", "s3://other/snapshots", "site-0")


def test_pushes_at_once_lose_nothing():
    digests, start = [made(Path(f"{n}/shop.wacz"), b"%d" % (n // 2)) for n in range(8)], Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: (start.wait(), push(f"{n}/shop.wacz", "store")), range(8)))
    assert {row["digest"] for row in list_store("store")} == set(digests)
    assert [digest_of(pull("store", digest).path) for digest in digests] == digests
    assert pull("store", "shop").digest in digests and not list(Path("store/incoming").iterdir())


@pytest.mark.parametrize("job", ["push", "pull"])
def test_a_kill_at_any_moment_leaves_the_old_state_or_the_new(job, tmp_path, move_to):
    old = made(Path("old/shop.wacz"), b"old")
    new = made(Path("shop.wacz"), random.Random(0).randbytes(1 << 20))
    push("old/shop.wacz" if job == "push" else "shop.wacz", "before/store")
    move_to("before/home")
    add_to_library("old/shop.wacz")
    kills = int(subprocess.check_output([sys.executable, Path(__file__).with_name("killing.py"), job, tmp_path]))
    states = []
    for folder in (tmp_path / str(number) for number in range(kills + 1)):
        move_to(folder / "home")
        for path in [*folder.glob("**/snapshots/*.wacz"), *folder.glob("pulled.wacz")]:
            verified = verify(path)
            assert verified.ok and verified.digest == (new if path.stem == "pulled" else path.stem)
        states.append(pull(folder / "store", "shop").digest if job == "push" else digest_of(find_snapshot("shop")))
        push("shop.wacz", folder / "store")
        assert digest_of(pull(folder / "store", "shop", folder / "pulled.wacz").path) == new
        assert digest_of(find_snapshot("shop")) == new
    assert kills > 10 and states == sorted(states, key=[old, new].index) and set(states) == {old, new}


def flipped(path):
    content = bytearray(path.read_bytes())
    content[200] ^= 1
    path.unlink()
    path.write_bytes(content)


def test_damage_is_neither_pushed_nor_pulled_and_is_mended_from_a_sound_copy():
    digest = made(Path("shop.wacz"))
    flipped(Path(shutil.copy("shop.wacz", "bad.wacz")))
    assert "not sound" in refusal(2, "push", "bad.wacz", "store")
    push("shop.wacz", "store")
    stored = Path(f"store/snapshots/{digest}.wacz")
    for harm in (flipped, lambda path: made(path, b"another site"), lambda path: path.write_text("<html>")):
        harm(stored)
        assert "is refused" in refusal(1, "pull", "store", "shop", "-o", "out.wacz")
        assert not list_library() and not Path("out.wacz").exists()
        assert push("shop.wacz", "store").copied == 1
    pull("store", "shop")
    flipped(library_path(digest))
    assert pull("store", "shop").copied == 1 and verify(library_path(digest)).ok
    assert "exists" in refusal(2, "pull", "store", "shop", "-o", "bad.wacz")


def test_a_stores_cards_are_not_trusted(tmp_path):
    digest, other = made(Path("shop.wacz")), made(Path("other.wacz"), b"other")
    push("shop.wacz", "store"), push("other.wacz", "store")
    card = json.loads((path := Path(f"store/cards/{digest}.json")).read_text())
    path.write_text(json.dumps(card | {"name": "../../\x1b[2Jout"}))
    Path("here").mkdir()
    assert Path(pull("store", digest, "here").path) == Path("here/2jout.wacz")
    for changes in ({"digest": other}, {"digest": "../../shop"}, {"bytes": -1}, {"kind": "program"}):
        path.write_text(json.dumps(card | changes))
        assert "is damaged" in refusal(1, "pull", "store", digest)
    assert "has no" in refusal(2, "pull", "store", "../weblica-store")
    Path("store/weblica-store.json").write_text('{"version": 2}')
    assert "Upgrade" in refusal(2, "pull", "store", "other") and "Upgrade" in refusal(2, "push", "shop.wacz", "store")


@pytest.mark.parametrize("endless", ["weblica-store", "names", "snapshots"])
def test_an_endless_answer_is_cut_off(serve, endless):
    async def answer(request):
        if endless not in request.path:
            return files(request)
        await (response := web.StreamResponse()).prepare(request)
        while True:
            await response.write(bytes(1 << 16))

    made(Path("shop.wacz")), push("shop.wacz", "store")
    assert "sends more" in refusal(1, "pull", serve({"*": answer}).url, "shop")
    assert not list_library()


def test_a_web_store_is_listed_if_its_server_lists_folders(serve):
    def listing(request):
        return "".join(f'<a href="{name}">{name}</a>' for name in os.listdir("store" + request.path))

    digest = made(Path("Café.wacz"))
    push("Café.wacz", "store")
    plain, listed = serve({"*": files}).url, serve({"*": files, "/names/": listing, "/cards/": listing}).url
    assert [row["name"] for row in list_store(listed)] == ["café"] and pull(listed, digest[:6]).digest == digest
    assert pull(plain, "Café.wacz").digest == digest
    assert "does not list" in refusal(2, "ls", "--store", plain)
    assert "whole digest" in refusal(2, "pull", plain, digest[:12])
    assert "only be read" in refusal(2, "push", "Café.wacz", plain)
    assert "not a store" in refusal(2, "pull", serve({"*": "any page"}).url, "café")


def test_credentials_are_sent_and_never_printed(serve):
    def guarded(request):
        login = request.headers.get("Authorization") == f"Basic {base64.b64encode(b'ann:hunter/2@').decode()}"
        return files(request) if login or request.query.get("sig") == "hunter+2" else web.Response(status=401)

    made(Path("shop.wacz")), push("shop.wacz", "store")
    origin = serve({"*": guarded})
    place = origin.url.removeprefix("http://")
    good = [f"http://ann:hunter%2F2%40@{place}", f"http://ann:hunter/2@@{place}", f"http://{place}/?sig=hunter%2B2"]
    results = [invoke("pull", store, "shop", *flag) for store in good for flag in ([], ["--json"])]
    assert [result.exit_code for result in results] == [0] * 6
    results += [invoke("pull", store, "absent") for store in good] + [invoke("push", "shop.wacz", good[0])]
    results.append(wrong := invoke("pull", f"http://ann:hunter3@{place}", "shop"))
    origin.stop()
    results += [invoke("pull", store, "shop") for store in good]
    assert "status 401" in wrong.output and "Cannot read the store" in results[-1].output
    assert not [result.output for result in results if "hunter" in result.output]


def test_an_at_sign_in_a_path_is_no_login(serve):
    digest = made(Path("shop.wacz"))
    push("shop.wacz", "store/team/repo@main")
    pulled = pull(address := f"{serve({'*': files}).url}/team/repo@main", "shop")
    assert (pulled.store, pulled.digest) == (address, digest)


def test_a_name_taken_during_a_pull_is_neither_replaced_nor_passed_off():
    made(Path("shop.wacz")), push("shop.wacz", "store")
    with pytest.raises(weblica.InputError, match="exists already"):
        pull("store", "shop", "out.wacz", progress=lambda _: Path("out.wacz").write_text("Theirs"))
    assert Path("out.wacz").read_text() == "Theirs"


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    assert "pip install 'weblica[gcs]'" in refusal(2, "pull", "gs://team", "shop")
    assert "from the environment" in (said := refusal(2, "pull", "gs://key:hunter/2@team", "shop"))
    assert "hunter" not in said and "no kind of store" in refusal(2, "pull", "nonsense://team", "shop")


def test_secrets_in_clear_are_pushed_only_on_purpose():
    made(Path("shop.wacz"), redacted=False)
    save_tasks("tasks.jsonl", [Task(id="a", instruction="Look", snapshot="shop.wacz")])
    for source in ("shop.wacz", "tasks.jsonl"):
        assert "--keep-secrets" in refusal(2, "push", source, "store") and not Path("store").exists()
    assert done("push", "shop.wacz", "store", "--keep-secrets")["copied"] == 1


def test_a_task_file_travels_with_its_snapshots(move_to):
    one, two = made(Path("a/shop.wacz"), b"first"), made(Path("b/shop.wacz"), b"second")
    add_to_library("b/shop.wacz"), Path("b/shop.wacz").unlink()
    refs = [SnapshotRef(path="a/shop.wacz"), *[SnapshotRef(path="b/shop.wacz", digest=two)] * 2]
    tasks = [Task(id=str(n), instruction="Look", snapshot=ref) for n, ref in enumerate(refs)]
    save_tasks("quiz.jsonl", [*tasks, Task(id="live", instruction="Look", url="https://example.com")])
    assert [done("push", "quiz.jsonl", "store")["copied"] for _ in range(2)] == [3, 0]

    move_to("theirs")
    pulled = load_tasks(path := done("pull", "store", "quiz")["path"])
    assert path == "quiz/tasks.jsonl" and [task.id for task in pulled] == ["0", "1", "2", "live"]
    assert [(digest_of(task.snapshot.path), task.snapshot.digest) for task in pulled[:2]] == [(one, one), (two, two)]
    assert {task.snapshot.path.parent for task in pulled[:3]} == {Path("quiz").resolve()}
    with weblica.make(pulled[1]) as env:
        assert env.reset()[0].text == "second"
    assert done("pull", "store", "quiz", "-o", "quiz")["copied"] == 0
    assert "has other tasks" in refusal(2, "pull", "store", "quiz", "-o", "quiz.jsonl")


def test_a_snapshot_and_a_task_file_of_one_stem_keep_their_names():
    digest = made(Path("x.wacz"))
    save_tasks("x.jsonl", [Task(id="a", instruction="Look", snapshot="x.wacz")])
    push("x.jsonl", "store")
    assert [pull("store", name).kind for name in ("x", "x.wacz")] == ["tasks", "snapshot"]
    assert [push(name, "store").replaced for name in ("x.wacz", "x.jsonl")] == [None, None]
    assert [pull("store", name).kind for name in ("x", "x.wacz", "x.jsonl")] == ["snapshot", "snapshot", "tasks"]

    assert pull("store", "x", "pulled").path == "pulled/x.wacz" and digest_of("pulled/x.wacz") == digest
    assert pull("store", "x.jsonl", "pulled").path == "pulled/tasks.jsonl"
    assert "is a task file" in refusal(2, "pull", "store", "x.jsonl", "-o", "y.wacz")
    assert "is a snapshot" in refusal(2, "pull", "store", "x", "-o", "y.jsonl") and not list(Path().glob("y.*"))


@pytest.mark.parametrize("name", ["My tasks (1).jsonl", "é" * 70 + ".jsonl", "sites.v1/tasks.jsonl"])
def test_a_task_file_is_pulled_by_the_name_that_it_was_pushed_under(name):
    (file := Path(name)).parent.mkdir(exist_ok=True)
    save_tasks(file, [Task(id="a", instruction="Look", url="https://example.org/")])
    stored = push(source := file.parts[0], "store").name
    assert stored in ("my-tasks-1.jsonl", "é" * 50 + ".jsonl", "sites.v1.jsonl")
    assert {pull("store", word).name for word in (source, source.removesuffix(".jsonl"), stored)} == {stored}


def test_a_version_1_store_is_read():
    digest = digest_of(snapshot := STORED / "snapshot-1.wacz")
    (Path(shutil.copytree(STORED / "store-1", "store")) / "snapshots").mkdir()
    shutil.copy(snapshot, f"store/snapshots/{digest}.wacz")
    assert digest_of(pull("store", "fruit", "out.wacz").path) == digest
    assert [task.id for task in load_tasks(pull("store", "count.jsonl", "out").path)] == ["count"]
