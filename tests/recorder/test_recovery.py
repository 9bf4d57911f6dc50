"""What a recording has finished survives a kill, a full disk and a second writer, and damage is named."""

import errno
import os
import shutil
from pathlib import Path

import psutil
import pytest
from aiohttp import web

import weblica
from tests.support.command import invoke, refusal
from tests.support.made import made
from tests.support.paths import STORED
from tests.support.steps import click, take
from weblica.cache.proxy.protocol import Upstream
from weblica.env.blocking import run_blocking
from weblica.env.runtime import Runtime
from weblica.recorder.batch import record_many
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool

ROOM = 100_000
HOME = "<link rel=icon href=data:,><button onclick=\"fetch('/large')\">Fetch</button>"


@pytest.fixture
def killed(tmp_path):
    """What a killed recording leaves."""
    return shutil.copytree(STORED / "spool-1", tmp_path / "site.wacz.partial")


@pytest.fixture
def origin(serve):
    return serve({"/": HOME, "/large": lambda _: web.Response(body=bytes(2 * ROOM))})


@pytest.fixture
def cramped_proxy():
    """The tests' own proxy process can write no file larger than ROOM."""

    async def find():
        async with Runtime.shared() as runtime:
            return psutil.Process((await runtime.cache(Upstream()))._process.pid)

    proxy = run_blocking(find())
    usual = proxy.rlimit(psutil.RLIMIT_FSIZE)
    proxy.rlimit(psutil.RLIMIT_FSIZE, (ROOM, usual[1]))
    yield
    proxy.rlimit(psutil.RLIMIT_FSIZE, usual)


def recovered(folder):
    assert "cut short" in invoke("recover", folder).output
    with Snapshot(folder.with_suffix("")) as snapshot:
        return [exchange.request.url for exchange in snapshot.exchanges()]


def test_a_second_recording_leaves_the_first_alone_and_a_half_written_entry_costs_only_itself(killed, origin):
    finished = [exchange.request.url for exchange in Spool(killed).exchanges()]
    with (killed / "exchanges.jsonl").open("ab") as log:
        log.write(b'{"request": {"method": "GE')
    assert "is running or was cut short" in refusal(2, "record", origin.url, "-o", killed.with_suffix(""))
    assert not origin.connections and sorted(recovered(killed)) == sorted(finished)


@pytest.mark.parametrize("spoil", [lambda path: os.truncate(path, path.stat().st_size // 2), Path.unlink])
def test_a_body_that_never_reached_the_disk_is_named_and_not_packed(killed, spoil):
    spoil(body := max((killed / "bodies").iterdir(), key=lambda path: path.stat().st_size))
    assert f"{body} is damaged" in refusal(2, "recover", killed, "--keep-secrets")
    assert list(killed.parent.iterdir()) == [killed]


def test_a_damaged_entry_is_named_and_not_skipped(killed):
    log = killed / "exchanges.jsonl"
    log.write_bytes(b"\0" + log.read_bytes()[1:])
    assert "is damaged in line 1" in refusal(2, "recover", killed)


def test_a_proxy_that_cannot_write_ends_the_recording_and_loses_nothing_else(origin, record, tmp_path, cramped_proxy):
    with pytest.raises(weblica.WeblicaError, match="File too large.*weblica recover"):
        record(origin, [click("button")])
    assert recovered(tmp_path / "site-0.wacz.partial") == [f"{origin.url}/"]


def test_a_miss_that_was_fetched_and_could_not_be_kept_is_told(origin, make, tmp_path, cramped_proxy):
    made(tmp_path / "site.wacz", HOME.encode(), f"{origin.url}/")
    env = make(tmp_path / "site.wacz", on_miss="record")
    with pytest.raises(OSError, match="File too large"):
        take(env, click("button"))


def full(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("writer", ["snapshots.format.spool.Spool.save_screen", "recorder.finish.redacted"])
def test_a_list_of_sites_keeps_no_spool_and_offers_none(writer, origin, tmp_path, monkeypatch):
    (urls := tmp_path / "urls.txt").write_text(origin.url)
    monkeypatch.setattr(f"weblica.{writer}", full)
    [site] = run_blocking(record_many(urls, tmp_path / "out")).sites
    assert site.outcome == "failed" and not list((tmp_path / "out").iterdir())
    assert site.reason.endswith("No space left on device. Mend that, then run the same command with the same -o.")


def test_a_full_disk_keeps_what_was_recorded(origin, record, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(weblica.WeblicaError, match="No space.*weblica recover"):
        patch.setattr(Spool, "save_screen", full)
        record(origin)
    assert recovered(tmp_path / "site-0.wacz.partial") == [f"{origin.url}/"]
