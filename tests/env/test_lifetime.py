"""Environments survive their pages, and leave nothing behind."""

import asyncio
import itertools
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import certifi
import psutil
import pytest
from aiohttp import web

import weblica
from tests.support.command import until
from tests.support.steps import WAIT, click, goto, take
from tests.support.tiny_site import tiny_tasks
from weblica.browser import clock, window
from weblica.env import runtime

COUNTER = """<button onclick="localStorage.n = +(localStorage.n ?? 0) + 1; document.cookie = 'seen=1'; location.reload()">Add</button>
<script>document.write(localStorage.n ?? 0, ' ', document.cookie)</script>"""


def test_e2_storage_belongs_to_one_episode(serve, make):
    site = serve({"/": COUNTER})
    first, second = make(site), make(site)
    assert take(first, click("button"), click("button"))[0].text == "Add 2 seen=1"
    assert take(second, click("button"))[0].text == "Add 1 seen=1"
    assert first.reset()[0].text == "Add 0"


def test_caches_databases_and_tabs_end_with_their_episode(serve, make):
    body = """<a href=/tab target=_blank>Tab</a> <script src=/cached.js></script><script>(async () => {
        const found = [sessionStorage.length, (await caches.keys()).length, (await indexedDB.databases()).length];
        sessionStorage.a = 1; await caches.open('a'); indexedDB.open('a'); document.body.append(' found ' + found) })()</script>"""
    fetches, headers = itertools.count(), {"Content-Type": "text/javascript", "Cache-Control": "max-age=999"}
    cached = lambda _: web.Response(text=f"document.write({next(fetches)})", headers=headers)
    env = make(serve({"/": body, "/tab": "Other tab", "/cached.js": cached}))

    def settled():
        return until(lambda: "found" in (text := take(env, WAIT)[0].text) and text, "the storage to answer")

    assert settled() == "Tab 0 found 0,0,0"
    take(env, goto("/"))
    assert settled() == "Tab 0 found 1,1,1"
    assert take(env, click("a"))[0].text == "Other tab"
    env.reset()
    assert settled() == "Tab 1 found 0,0,0"


def test_a_step_has_a_deadline_though_the_site_never_answers(serve, make):
    env = make(serve({"/": "Hello", "/never": lambda _: asyncio.Event().wait()}))
    session = env._inner._episode.session
    session.config = replace(session.config, timeout=0.5)  # only now, since a reset may be slow on a busy machine
    _, reward, terminated, truncated, info = env.step(goto("/never"))
    assert (reward, terminated, truncated) == (0, False, True) and "did not settle in 0.5 seconds" in info["env_error"]
    assert (
        env.reset()[0].text == "Hello" and env._inner._episode.session._window.chromium is not session._window.chromium
    )


def test_e3_the_blocking_api_works_from_threads_and_inside_a_running_loop(serve):
    site = serve({"/": COUNTER})

    def episode(_=None):
        with weblica.make(site.url) as env:
            env.reset()
            return take(env, click("button"))[0].text

    async def as_in_a_notebook():
        return episode()

    with ThreadPoolExecutor(3) as threads:
        assert {*threads.map(episode, range(3)), asyncio.run(as_in_a_notebook())} == {"Add 1 seen=1"}


@pytest.mark.parametrize(
    "trouble", ["for (;;);", "setTimeout(() => { for (;;); }, 99)", "requestAnimationFrame(() => { for (;;); })"]
)
def test_e4_a_spinning_page_ends_its_own_episode_only(serve, make, monkeypatch, trouble):
    site = serve({"/": f'<button onclick="{trouble}">Spin</button>'})
    env, other = make(site), make(site)
    with monkeypatch.context() as patch:
        for module in (clock, window):
            patch.setattr(module, "HANG_S", 2)
        _, reward, terminated, truncated, info = env.step(click("button"))
    assert (reward, terminated, truncated) == (0, False, True) and "stopped responding" in info["env_error"]
    assert take(other, WAIT)[0].text == env.reset()[0].text == "Spin"


@pytest.mark.parametrize("victim", ["--type=renderer", "--remote-debugging-pipe", "weblica.cache.proxy.server"])
def test_e4_after_a_process_dies_the_next_reset_works(serve, victim):
    site = serve({"/": "Alive"})

    async def run():
        before = set(psutil.Process().children())
        async with weblica.make_async(site.url) as env:
            await env.reset()
            own = [p for child in set(psutil.Process().children()) - before for p in (child, *child.children(True))]
            for process in [p for p in own if p.status() != "zombie" and victim in " ".join(p.cmdline())]:
                process.kill()
            *_, truncated, info = await env.step(WAIT)
            assert truncated and "Reset to start" in info["env_error"]
            assert (await env.reset())[0].text == "Alive"

    asyncio.run(run())


def test_e1_e5_browsers_are_recycled_and_closing_leaves_no_process(serve, make, monkeypatch):
    site, me = serve({"/": "Hello"}), psutil.Process()
    bystander = make(site)
    monkeypatch.setattr(runtime, "EPISODES_A_BROWSER", 2)

    async def run():
        before, seen = set(me.children()), set()
        env = weblica.make_async(site.url)
        for _ in range(5):
            await env.reset()
            seen |= set(me.children()) - before
            assert len(set(me.children()) - before) == 3  # the proxy, Playwright's driver and one browser
        await env.close()
        await env.close()
        assert len(seen) == 5 and not set(me.children()) - before

    asyncio.run(run())
    monkeypatch.undo()
    assert take(bystander, WAIT)[0].text == "Hello"


@pytest.mark.long
def test_descriptors_and_temporary_files_do_not_grow_with_the_episodes(serve, monkeypatch):
    site, me = serve({"/": "<script>fetch('/data')</script>Hello", "/data": []}), psutil.Process()

    async def run(scratch):
        before, counts = set(me.children()), []
        async with weblica.make_async(site.url) as env:
            for _ in range(16):
                await env.reset()
                descriptors = sum(process.num_fds() for process in {me, *me.children()} - before)
                counts.append((descriptors, sum(len(files) for *_, files in os.walk(scratch))))
        return counts

    with tempfile.TemporaryDirectory() as scratch:
        monkeypatch.setenv("TMPDIR", scratch)
        monkeypatch.setattr(tempfile, "tempdir", scratch)
        counts = asyncio.run(run(scratch))
        assert not os.listdir(scratch)
    for early, late in zip(zip(*counts[2:6], strict=True), zip(*counts[12:], strict=True), strict=True):
        assert 0 < min(late) < max(early) + 5, "one more in each episode would make ten"


@pytest.mark.parametrize("ending", ["", "import os; os.kill(os.getpid(), 9)"])
def test_e5_nothing_outlives_a_program_that_never_closes_its_environment(serve, ending):
    program = f"import weblica; env = weblica.make({serve({'/': 'Hi'}).url!r}); env.reset(); print(flush=True); input()\n{ending}"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children(recursive=True)
        _, said = parent.communicate(b"\n", timeout=60)
    assert ending or b"Traceback" not in said
    _, left = psutil.wait_procs(children, timeout=20)
    assert len(children) > 3 and [child for child in left if child.status() != "zombie"] == []


def test_misuse_gets_a_clear_error(serve):
    site = serve({"/": "Hi"})
    with pytest.raises(weblica.InputError, match="There is no option 'trees'"):
        weblica.make(site.url, trees=True)
    with pytest.raises(weblica.InputError, match="The option viewport"):
        weblica.make(site.url, viewport="800x600")
    with weblica.make(site.url, timeout=None) as env:
        with pytest.raises(weblica.WeblicaError, match=r"Call reset\(\) first"):
            env.step(WAIT)
        with pytest.raises(weblica.WeblicaError, match="A live site cannot be forked"):
            env.fork()
        site.stop()
        with pytest.raises(weblica.EnvError, match="nothing answers there"):
            env.reset()
    with pytest.raises(weblica.WeblicaError, match="is closed"):
        env.reset()


def test_a_proxy_that_starts_after_the_home_has_changed_is_still_trusted(tmp_path, monkeypatch):
    [task, *_] = weblica.load_tasks(tiny_tasks(tmp_path / "teas"))
    (authority := tmp_path / "ca.pem").write_bytes(
        Path(certifi.where()).read_bytes()
    )  # another `ca` means another proxy
    monkeypatch.setenv("WEBLICA_HOME", str(tmp_path / "elsewhere"))
    with weblica.make(task, on_miss="record", ca=authority) as env:
        assert env.reset()[0].url.startswith("https://") and not (tmp_path / "elsewhere" / "proxy").exists()
