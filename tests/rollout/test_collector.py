"""The collector accounts for each episode once, whatever dies, hangs or is cancelled."""

import asyncio
import os
import signal
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest

import weblica
from tests.docs.examples import example, run as run_example
from tests.support.command import running, until
from tests.support.tiny_site import tiny_tasks
from weblica.agent.baselines import Idle, Random, Script
from weblica.agent.policy import Policy
from weblica.core.actions import Click, Goto, Stop
from weblica.core.episode import Verdict
from weblica.env.blocking import run_blocking
from weblica.env.runtime import Runtime, cores
from weblica.env.tools.calls import Result, Tool
from weblica.env.web.rate_limit import RateLimiter
from weblica.rollout.collector import TRIES, Collector
from weblica.rollout.episode import Job
from weblica.rollout.workers import pool

VICTIMS = [
    "--type=renderer",
    "--remote-debugging-pipe",
    "run-driver",
    "weblica.cache.proxy.server",
    "weblica.rollout.workers.child",
]
STALLING = """
import asyncio, sys
async def stall(view):
    print("stalling", file=sys.stderr, flush=True)
    await asyncio.Event().wait()
"""


def named(processes, word):
    found = []
    for process in processes:
        with suppress(psutil.Error):
            found += [process] * (word in " ".join(process.cmdline()))
    return found


def survivors(processes):
    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != "zombie"

    with suppress(AssertionError):
        until(lambda: not any(map(is_running, processes)), "the processes to end", 30)
    return list(filter(is_running, processes))


class Saboteur(Policy):
    """Before a step, it may signal processes that this one has started since it was made."""

    def __init__(self, policy, step=1):
        self.policy, self.marks, self.step, self.victims, self.signal = policy, policy.marks, step, [], signal.SIGKILL
        self._before, self._seen = set(psutil.Process().children()), set()

    def processes(self):
        """Also those that a killed worker has orphaned."""
        for child in set(psutil.Process().children()) - self._before:
            with suppress(psutil.NoSuchProcess):
                self._seen |= {child, *child.children(recursive=True)}
        return [process for process in self._seen if process.is_running()]

    async def act(self, view):
        if self.victims and len(view.history) == self.step:
            victims = named(self.processes(), self.victims.pop())
            assert victims
            for victim in victims:
                with suppress(psutil.NoSuchProcess):
                    victim.send_signal(self.signal)
        return await self.policy.act(view)


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    tasks = weblica.load_tasks(tiny_tasks(tmp_path_factory.mktemp("teas")))
    return [Job(task, 3, attempt=attempt) for attempt, task in enumerate(tasks)]


@pytest.fixture(scope="module")
def undisturbed(jobs):
    return [played.episode for played in run_blocking(collected(jobs, Random(), envs=1, workers=0))[0]]


async def collected(jobs, policy, judge=None, **options):
    async with Collector(policy, judge, **options) as collector:
        return await collector.group(jobs), collector.retried


def live(site, **options):
    task = weblica.Task(id="t", instruction="Do it", url=site.url, checks=[{"kind": "url", "url": "/"}])
    return Job(task, 5, options=options)


@pytest.mark.parametrize(
    ("workers", "victims"),
    [
        (1, VICTIMS[-2:]),
        pytest.param(0, VICTIMS[:-1], marks=pytest.mark.long),
        pytest.param(2, VICTIMS, marks=pytest.mark.long),
    ],
)
def test_e4_t4_killing_a_renderer_browser_proxy_or_worker_changes_no_result(jobs, undisturbed, workers, victims):
    async def run():
        async with Collector(policy := Saboteur(Random()), envs=2, workers=workers) as collector:
            for victim in victims:
                policy.victims, retried, handed_in = [victim], collector.retried, []

                async def hand_in(played, handed_in=handed_in):
                    handed_in.append(played.episode)

                await collector.stream(jobs, hand_in)
                assert sorted(handed_in, key=lambda episode: episode.attempt) == undisturbed, victim
                assert collector.retried > retried, victim
        assert not survivors(policy.processes())

    asyncio.run(run())


@pytest.mark.long
def test_t4_a_worker_that_hangs_is_replaced(jobs, undisturbed, monkeypatch):
    monkeypatch.setattr(pool, "TIMEOUTS_A_CALL", 0.1)
    policy = Saboteur(Random())
    policy.victims, policy.signal = VICTIMS[-1:], signal.SIGSTOP
    played, retried = asyncio.run(collected(jobs, policy, envs=2, workers=1))
    assert [one.episode for one in played] == undisturbed and retried and not survivors(policy.processes())


def test_tries_are_bounded_and_no_write_is_made_twice(serve, jobs):
    site = serve({"*": "<form method=post><button>Buy</button></form>"})
    policy = Saboteur(Script([Click(selector="button"), Goto(path="/"), Stop()]))
    missing = replace(jobs[0], task=jobs[0].task.model_copy(update={"url": "/nowhere"}))

    async def run():
        async with Collector(policy, envs=1, workers=0) as collector:
            for job, retries in (
                (missing, 0),
                (live(site, rate=99, allow_writes=True), 0),
                (live(site, rate=99), TRIES - 1),
            ):
                policy.victims = VICTIMS[:1] * 9
                assert (await collector.play(job)).episode.verdict.outcome == "env_error"
                assert collector.retried == retries

    asyncio.run(run())
    assert site.requests.count("POST /") == 1


def test_jobs_take_their_turns_in_order_and_a_cancelled_one_makes_room(jobs):
    asked, given, blocked = [], [], asyncio.Event()
    jobs = [replace(jobs[0], attempt=attempt) for attempt in range(5)]

    class Noting(Idle):
        async def act(self, view):
            asked.append(view.seed)
            if len(asked) == 1:
                blocked.set()
                await asyncio.Event().wait()
            given.append(await super().act(view))
            return given[-1]

    async def run():
        async with Collector(Noting(), envs=1, workers=0) as collector:
            plays = [asyncio.ensure_future(collector.play(job)) for job in jobs]
            await blocked.wait()
            plays.pop(2).cancel()
            plays.pop(0).cancel()
            return await asyncio.gather(*plays)

    played = run_blocking(run())
    assert asked == [jobs[place].policy_seed for place in (0, 1, 3, 4)]
    assert all(one.decisions[0] is decision for one, decision in zip(played, given, strict=True))


def test_t4_a_policy_or_a_judge_that_hangs_has_a_deadline_and_one_that_raises_is_heard(jobs):
    class Silent(Policy):
        async def act(self, *_):
            await asyncio.Event().wait()

        verdict = act

    class Broken(Policy):
        async def act(self, view):
            raise TimeoutError("its own")

    unchecked = replace(jobs[0], task=jobs[0].task.model_copy(update={"checks": ()}))
    for policy, judge, ending, word in ((Silent(), None, "no_reply", "policy"), (Idle(), Silent(), "stopped", "judge")):
        episode = run_blocking(collected([unchecked], policy, judge, workers=0, patience=0.05))[0][0].episode
        assert (episode.ending, episode.verdict.outcome) == (ending, "unjudged") and word in episode.verdict.reason
    with pytest.raises(TimeoutError, match="its own"):
        run_blocking(collected(jobs, Broken(), workers=0))


def test_a_slow_judge_keeps_no_browser_waiting_and_its_queue_is_bounded(jobs):
    decided, second_played = [], asyncio.Event()
    task = jobs[0].task.model_copy(update={"checks": ()})

    class Counting(Idle):
        async def act(self, view):
            decided.append(view.seed)
            if len(decided) == 2:
                second_played.set()
            return await super().act(view)

    class Slow:
        async def verdict(self, task, episode, seen):
            await second_played.wait()
            await asyncio.sleep(0.5 * (episode.attempt == 0))
            return Verdict(outcome="success", reason=str(len(decided)))

    played, _ = run_blocking(
        collected([Job(task, 1, attempt=n) for n in range(3)], Counting(), Slow(), envs=1, workers=0)
    )
    assert played[0].episode.verdict.reason == "2" and len(decided) == 3


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.long)])
def test_all_workers_keep_one_pace_on_a_live_host(serve, monkeypatch, workers):
    monkeypatch.setattr(pool, "PACE", pace := RateLimiter(lambda: 0))
    site = serve({"*": "<img src=/a.png>"})
    run_blocking(collected([live(site, rate=1000)] * 2, Script([Goto(path="/two"), Stop()]), envs=2, workers=workers))
    assert pace.book(f"127.0.0.1:{site.port}", 1000) == pytest.approx((4 + len(site.requests) / 25) / 1000)


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.long)])
def test_e5_no_worker_and_no_temporary_file_outlives_ctrl_c_or_a_killed_parent(tmp_path, number):
    (tmp_path / "mine.py").write_text(STALLING)
    (scratch := tmp_path / "tmp").mkdir()
    arguments = ("eval", tiny_tasks(tmp_path / "teas"), "--policy", "mine:stall", "--workers", 1)
    with running(tmp_path, *arguments, cwd=tmp_path, env=os.environ | {"TMPDIR": str(scratch)}) as run:
        run.wait_for("stalling")
        processes = run.descendants()
        assert all(named(processes, victim) for victim in VICTIMS) and list(scratch.iterdir())
        run.process.send_signal(number)
        assert run.process.wait(60) == (130 if number == signal.SIGINT else -number)
        assert not survivors(processes) and not list(scratch.iterdir()) and "Traceback" not in run.said


def test_e5_a_cancel_while_playwright_starts_leaves_no_driver():
    async def run():
        before = set(psutil.Process().children())
        async with Runtime.shared() as runtime:
            starting = asyncio.ensure_future(runtime.fingerprint())
            while not (drivers := named(set(psutil.Process().children()) - before, "run-driver")):
                await asyncio.sleep(0)
            await asyncio.sleep(0.01)
            starting.cancel()
            await asyncio.wait([starting])
        assert not await asyncio.to_thread(survivors, drivers)

    asyncio.run(run())


def test_a_container_s_quota_bounds_the_cores(tmp_path):
    (limit := tmp_path / "cpu.max").write_text("50000 100000\n")
    assert cores(limit) == 1
    limit.write_text("max 100000\n")
    assert cores(limit) == cores(tmp_path / "absent")


class Echo(Tool):
    tag = "echo"

    def begin(self):
        return "<echo>text</echo> says it back."

    def run(self, call):
        return Result(call.text)


@pytest.mark.long
def test_a_tool_reaches_a_worker_from_a_module_and_is_refused_from_elsewhere(jobs):
    async def run():
        async with Collector(Idle(), workers=1) as collector:
            with pytest.raises(weblica.InputError, match="workers=0"):
                await collector.play(replace(jobs[0], options={"tools": [lambda: None]}))
            return await collector.play(replace(jobs[0], options={"tools": [Echo]}))

    assert asyncio.run(run()).episode.ending == "stopped"


def test_the_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tiny_tasks(tmp_path / "sites")
    run_example(example("scaling.md", "From Python"))
    assert sorted(capsys.readouterr().out.splitlines()) == ["[1, 1]", "open failure", "price failure"]


def test_a_collector_that_is_not_open_says_so(jobs):
    with pytest.raises(weblica.WeblicaError, match="async with"):
        asyncio.run(Collector("idle").play(jobs[0]))


def test_without_a_browser_a_job_stops_with_the_remedy(jobs, monkeypatch, tmp_path):
    monkeypatch.setenv("WEBLICA_BROWSER", str(tmp_path / "none"))
    with pytest.raises(weblica.WeblicaError, match="WEBLICA_BROWSER"):
        asyncio.run(collected(jobs, Idle(), workers=0))
