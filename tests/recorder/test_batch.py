"""`record --urls`."""

import asyncio
import json
import signal
import subprocess

import pytest
from aiohttp import web

from tests.support.command import WEBLICA, running, until
from weblica.env.blocking import run_blocking
from weblica.recorder.batch import file_name, read_list, record_many

# Replay gives the good answer at once, so the page then takes a way that the recording never took.
LIVE_ONLY = "<script>fetch('/flag').then(r => fetch(r.ok ? '/untrodden' : '/flag'))</script>"


async def never(_request):
    await asyncio.Event().wait()


def test_lists_are_read_as_people_save_them(tmp_path):
    text = "\ufeff# sites\r\n\r\nexample.com\r\nhttps://EXAMPLE.com/  # again\r\nexample.com/#/app\r\nno address\r\n"
    (path := tmp_path / "urls.txt").write_bytes(text.encode())
    sites = read_list(path)
    assert list(sites) == ["https://example.com/", "https://example.com/#/app", "no address"]
    assert sites["no address"].outcome == "bad address"
    assert len({file_name(f"https://example.com/{path}") for path in ("", "a/b", "a-b", "a/b?c")}) == 4


def test_bad_sites_are_named_and_cost_the_others_nothing(serve, tmp_path):
    gone, flags = serve({}), iter([web.Response(status=503)])
    sites = [
        ("recorded", serve({"/": "fine"})),
        ("blocked", serve({"/": "Verify you are human"})),
        ("unreachable", gone),
        ("unreachable", serve({"/": lambda _: web.Response(status=500, text="oops")})),
        ("does not replay", serve({"/": LIVE_ONLY, "/flag": lambda _: next(flags, {})})),
    ]
    gone.stop()
    (urls := tmp_path / "urls.txt").write_text("\n".join(origin.url.removeprefix("http://") for _, origin in sites))
    batch = run_blocking(record_many(urls, tmp_path / "out", envs=2))
    assert [site.outcome for site in batch.sites] == [outcome for outcome, _ in sites], batch
    assert batch.yield_rate == 0.2 and all(site.reason for site in batch.sites[1:])
    assert [str(path) for path in (tmp_path / "out").glob("*.wacz")] == [batch.sites[0].path]


def test_a_site_that_never_answers_meets_its_deadline(serve, tmp_path):
    (urls := tmp_path / "urls.txt").write_text(serve({"/": never}).url)
    batch = run_blocking(record_many(urls, tmp_path / "out", deadline=2))
    assert not batch.ok and batch.failures == {"timed out": 1} and not list((tmp_path / "out").iterdir())


@pytest.mark.long
def test_an_interrupted_run_resumes(serve, tmp_path):
    first, second = serve({"/": "one"}), serve({"/": "<script src=/slow.js></script>two", "/slow.js": never})
    (urls := tmp_path / "urls.txt").write_text(f"{first.url}\n{second.url}\n")
    command = ["record", "--urls", urls, "-o", tmp_path / "out", "--envs", 1, "--json"]
    with running(tmp_path, *command) as run:
        until(lambda: "GET /slow.js" in second.requests, "the second site")
        run.process.send_signal(signal.SIGINT)
        assert run.process.wait(120) == 130, run.said
    assert len(list((tmp_path / "out").iterdir())) == 1
    first.stop()
    del second.routes["/slow.js"]
    batch = json.loads(subprocess.check_output([*WEBLICA, *map(str, command)]))
    assert (batch["recorded"], batch["resumed"], batch["yield_rate"]) == (2, 1, 1)


def test_options_for_one_site_are_refused():
    done = subprocess.run(
        [*WEBLICA, "record", "--urls", "a.txt", "--headed"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 2 and "--headed is for one site" in done.stderr
