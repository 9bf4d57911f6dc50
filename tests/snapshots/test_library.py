"""The library: filing, finding, extending and removing."""

import json
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from io import BytesIO
from pathlib import Path

import pytest
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

import weblica
from tests.support.command import invoke, refusal
from tests.support.made import digest_of, made
from tests.support.paths import STORED
from tests.support.steps import click, goto, take
from weblica.core.errors import InputError
from weblica.core.profile import Fingerprint
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.library.library import add_to_library, library_folder, library_path, list_library


@pytest.fixture(autouse=True)
def own_library(tmp_path, monkeypatch):
    monkeypatch.setattr("weblica.snapshots.library.library.user_folder", lambda: tmp_path / "home")
    monkeypatch.chdir(tmp_path)


def filed(name, body=b"hello", **options):
    digest = made(path := Path(f"{name}.wacz"), body, **options)
    add_to_library(path)
    return digest


def found(text):
    return digest_of(find_snapshot(text))


def parents_of(path):
    with Snapshot(path) as snapshot:
        return snapshot.manifest.parents


def test_a_snapshot_is_found_by_name_site_or_digest():
    shop, news = filed("My Shop", site="https://www.shop.test/a"), filed("news", site="http://news.test:81/")
    for text in ("my-shop", "MY-SHOP", "shop.test", "www.shop.test", shop, shop[:8], shop.upper()):
        assert found(text) == shop
    assert found("news.test:81") == news
    assert json.loads(invoke("inspect", "news", "--json").stdout)["digest"] == news
    listed = json.loads(invoke("ls", "Shop.test", "--json").stdout)
    assert [(row["name"], row["digest"]) for row in listed["snapshots"]] == [("my-shop", shop)]
    assert news[:12] in invoke("ls", news[:5]).stdout and "nothing" in invoke("ls", "%").stdout
    assert "nearest names: news." in refusal(2, "inspect", "nwes")
    assert "nearest names: news." in refusal(2, "inspect", "elsewhere/news.wacz")


def test_a_file_wins_then_the_latest_of_a_name_and_doubt_is_refused():
    old, new = filed("shop", b"old"), filed("shop", b"new")
    assert found("shop") == found("shop.test") == new and found(old[:12]) == old
    assert f"{old[:12]}  (shop)" in invoke("ls").stdout
    filed(old[:12], b"a name that poses as a digest")
    assert found(old[:12]) == old
    assert "could be any of 3" in refusal(2, "inspect", "shop.test")
    local = made(Path("shop"), b"local")
    assert found("shop") == local


def test_a_task_finds_its_digest_wherever_the_file_went():
    digest, path = filed("shop"), Path("shop.wacz")
    assert find_snapshot(path, digest) == path
    with path.open("r+b") as file:  # in place, which would reach a hard link
        file.truncate(100)
    assert find_snapshot(path, digest) == library_path(digest) and digest_of(library_path(digest)) == digest
    made(path, b"another")
    assert find_snapshot(path, digest) == find_snapshot("gone.wacz", digest) == library_path(digest)
    assert invoke("rm", "shop").exit_code == 0 and path.exists() and not list_library()
    with pytest.raises(InputError, match=f"is another snapshot.*weblica pull STORE {digest}"):
        find_snapshot(path, digest)
    with pytest.raises(InputError, match="not a digest"):
        find_snapshot(path, "../../shop")


def test_filing_again_mends_a_damaged_copy_and_never_harms_a_sound_one():
    kept, sound = library_path(filed("shop")), Path("shop.wacz").read_bytes()
    Path("bad.wacz").write_bytes(damaged := sound[:200] + bytes([sound[200] ^ 1]) + sound[201:])
    assert add_to_library("bad.wacz").read_bytes() == sound
    kept.unlink(), kept.write_bytes(damaged)
    assert add_to_library("shop.wacz").read_bytes() == sound


def test_rm_removes_nothing_if_one_name_is_unknown():
    filed("shop")
    assert "has no shop.wacz" in refusal(2, "rm", "shop", "shop.wacz")
    assert len(list_library()) == 1


@pytest.mark.parametrize(
    "harm", [Path.unlink, lambda path: path.write_bytes(b"junk" * 999), lambda p: p.write_text("")]
)
def test_the_catalogue_is_rebuilt_from_the_files(harm):
    filed("shop", b"old"), filed("shop", b"new"), filed("news", b"new")
    before = list_library()
    harm(library_folder() / "catalogue.sqlite")
    assert found("shop") == before[1]["digest"] and list_library() == before and len(before) == 3
    library_path(before[1]["digest"]).unlink()
    assert found("shop") == before[0]["digest"]


def test_version_1_is_read_and_a_newer_one_is_refused():
    shutil.copytree(STORED / "library-1", library_folder())
    shutil.copy(STORED / "snapshot-1.wacz", library_path(digest := digest_of(STORED / "snapshot-1.wacz")))
    assert found("fruit") == digest
    with closing(sqlite3.connect(library_folder() / "catalogue.sqlite")) as database:
        database.execute("pragma user_version = 2")
    assert "Upgrade" in refusal(2, "ls")


def test_a_snapshot_that_is_given_by_its_path_does_not_load_sqlite_utils():
    made(Path("shop.wacz"))
    script = "import sys, weblica.cache.proxy.server, weblica.env.make\n"
    script += "from weblica.snapshots.library.find import find_snapshot\n"
    script += "find_snapshot('shop.wacz'); sys.exit('sqlite_utils' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_many_processes_file_at_once(tmp_path, monkeypatch):
    digests = [made(tmp_path / f"{number}.wacz", b"%d" % number) for number in range(5)]
    script = "import sys; from weblica.snapshots.library.library import add_to_library\n"
    script += "for n in range(5): assert add_to_library(f'{n}.wacz', f'{sys.argv[1]}{n}')"
    monkeypatch.setenv("WEBLICA_HOME", str(tmp_path / "home"))
    processes = [subprocess.Popen([sys.executable, "-c", script, who]) for who in "xyz"]
    assert [process.wait(120) for process in processes] == [0, 0, 0]
    expected = {(f"{who}{number}", digest) for who in "xyz" for number, digest in enumerate(digests)}
    assert {(row["name"], row["digest"]) for row in list_library()} == expected


def test_a_library_that_cannot_be_written_fails_no_recording(serve, record, tmp_path, caplog):
    (tmp_path / "home").write_text("a file is in the way")
    assert record(serve({"/": "hello"})).check.ok
    assert "is not filed in the library" in caplog.text


def test_new_rules_make_a_child_and_the_library_keeps_both():
    Path("rules.json").write_text(json.dumps({"rules": [{"endpoint": "GET http://shop.test/", "role": "read"}]}))
    first = made(path := Path("mine.wacz"))
    assert invoke("rules", path, "--set", "rules.json").exit_code == 0
    assert parents_of(path) == (first,) and found("mine") == digest_of(path) and found(first) == first

    kept = library_path(second := filed("shop", b"other"))
    before = kept.read_bytes()
    assert invoke("rules", "shop", "--set", "rules.json").exit_code == 0
    assert parents_of(find_snapshot("shop")) == (second,) and kept.read_bytes() == before


def test_extending_by_name_leaves_the_librarys_files_alone(serve, record, make):
    origin = serve({"/": "home", "*": lambda request: f"content of {request.path}"})
    first = record(origin, stop=False)
    before = (kept := library_path(first.digest)).read_bytes()
    Path(first.path).unlink()
    second = weblica.record(f"{origin.url}/two", into="site-0")
    assert second.path == "site-0.wacz" and found("site-0") == second.digest
    assert parents_of(second.path) == (first.digest,)

    envs = [make(library_path(second.digest), on_miss="record") for _ in range(2)]
    for env, path in zip(envs, ("/three", "/four"), strict=True):
        take(env, goto(path))
    for env in envs:
        env.close()
    origin.stop()
    env = make(find_snapshot("site-0"))
    assert [take(env, goto(path))[0].text for path in ("/three", "/four")] == ["content of /three", "content of /four"]
    assert len(list_library()) == 4 and kept.read_bytes() == before
    assert digest_of(library_path(second.digest)) == digest_of(second.path) == second.digest


def test_a_foreign_wacz_is_imported_once():
    warc, head = BytesIO(), StatusAndHeaders("200 OK", [("Content-Type", "text/html")], "HTTP/1.1")
    writer = WARCWriter(warc, gzip=True)
    writer.write_record(
        writer.create_warc_record("http://old.test/", "response", BytesIO(b"<p>old"), http_headers=head)
    )
    with zipfile.ZipFile("theirs.wacz", "w") as archive:
        archive.writestr("archive/data.warc.gz", warc.getvalue())
        archive.writestr("datapackage.json", "{}")
    path = find_snapshot("theirs.wacz")
    written = path.stat().st_ino
    assert find_snapshot("theirs.wacz") == find_snapshot("theirs") == find_snapshot("theirs.wacz", path.stem) == path
    assert path.stat().st_ino == written
    assert json.loads(invoke("inspect", "theirs.wacz", "--json").stdout)["start_url"] == "http://old.test/"


def test_check_says_whether_the_browser_or_the_fonts_explain_other_pixels(serve, record, tmp_path):
    origin = serve({"/": f"<a href=/two>{'one ' * 900}</a>", "/two": "<body bgcolor=gold>two"})
    with Snapshot(record(origin, [click("a")]).path) as snapshot:
        spool, here = Spool.create(tmp_path / "spool", snapshot.manifest), snapshot.manifest.fingerprint
        spool.add_all(snapshot)
        other_screen = snapshot.screen("0-1.png")

    def checked(**changes):
        fingerprint = Fingerprint(**here.model_dump() | changes)
        spool.save_manifest(spool.manifest.model_copy(update={"fingerprint": fingerprint}))
        write_snapshot(tmp_path / "moved.wacz", spool)
        check = weblica.check(tmp_path / "moved.wacz", runs=1)
        return check.ok, " ".join(check.notes)

    assert checked(fonts="other") == (True, "")
    spool.save_screen("0-0.png", other_screen)
    assert checked() == (False, "")
    ok, note = checked(fonts="other")
    assert ok and "fonts" in note and "browser" not in note
    ok, note = checked(browser="Chrome/1")
    assert ok and "Chrome/1" in note and here.browser in note and "fonts" not in note
