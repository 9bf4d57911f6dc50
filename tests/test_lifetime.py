"""Environments survive their pages, and leave nothing behind."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from steps import WAIT, click, take

import weblica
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


@pytest.mark.parametrize("victim", ["--type=renderer", "--remote-debugging-pipe", "weblica.cache.server"])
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


def test_e1_e5_browsers_are_recycled_and_closing_leaves_no_process(serve, monkeypatch):
    monkeypatch.setattr(runtime, "EPISODES_A_BROWSER", 2)
    site, me = serve({"/": "Hello"}), psutil.Process()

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
