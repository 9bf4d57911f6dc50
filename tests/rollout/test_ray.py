"""`weblica eval --ray`, on a real cluster whose nodes share no library with each other or with the caller."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import weblica
from tests.apps.conftest import recorded_tickets, site  # noqa: F401 - fixtures
from tests.apps.test_jobs import tasks_of
from tests.rollout.ray_cluster import OFFLINE
from tests.rollout.test_collector import STALLING, named, survivors
from tests.rollout.test_eval import episodes_of
from tests.support.command import invoke, refusal, running
from tests.support.tiny_site import tiny_tasks

pytest.importorskip("ray")

PLAY = ("--attempts", 3, "--max-steps", 3)
WAITING = """
import asyncio, os, sys
from weblica.agent.baselines import Random
class Waiting(Random):
    async def act(self, view):
        while view.history and not os.path.exists("go"):
            print("waiting", view.seed, file=sys.stderr, flush=True)
            await asyncio.sleep(0.1)
        return await super().act(view)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    homes = tmp_path_factory.mktemp("nodes")
    with tempfile.TemporaryDirectory(prefix="ray") as short:  # a socket's path has room for 107 characters
        env = os.environ | OFFLINE | {"RAY_TMPDIR": short}
        command = [sys.executable, Path(__file__).with_name("ray_cluster.py"), homes]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env) as starter:
            address = starter.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield SimpleNamespace(address=address, homes=homes, env=env, process=psutil.Process(starter.pid))


def test_t4_a_killed_ray_worker_changes_no_result_and_the_caller_needs_no_browser(cluster, tmp_path):
    tasks = tiny_tasks(tmp_path / "teas")
    assert invoke("eval", tasks, "--policy", "random", *PLAY, "-o", tmp_path / "here").exit_code == 0
    (tmp_path / "mine.py").write_text(WAITING)
    arguments = ("eval", tasks, "--policy", "mine:Waiting", *PLAY, "--envs", 2, "--ray", cluster.address, "--json")
    env = cluster.env | {"WEBLICA_BROWSER": str(tmp_path / "no-browser")}
    with running(tmp_path, *arguments, "-o", "there", cwd=tmp_path, env=env) as run:
        run.wait_for(r"(?s)waiting (\d+)\n.*waiting (?!\1\n)\d+\n")
        proxies = named(cluster.process.children(recursive=True), "weblica.cache.proxy.server")
        actors = [proxy.parent() for proxy in proxies]
        theirs = [process for actor in actors for process in (actor, *actor.children(recursive=True))]
        copies = {path: path.stat().st_mtime_ns for path in cluster.homes.glob("*/library/snapshots/*.wacz")}
        assert len({actor.ppid() for actor in actors}) == 2 and not run.descendants()
        actors[0].kill()
        (tmp_path / "go").touch()
        result = run.result()
    assert (result["episodes"], result["retried"]) == (6, 1)
    assert episodes_of(tmp_path / "there") == episodes_of(tmp_path / "here")
    assert [path.stem for path in copies] == [episodes_of(tmp_path / "here")[0].digest] * 2
    assert copies == {path: path.stat().st_mtime_ns for path in copies}, "a node was sent the snapshot again"
    assert not survivors(theirs)


@pytest.mark.long
@pytest.mark.parametrize("signal", [2, 9])
def test_e5_no_browser_on_the_cluster_outlives_its_caller(cluster, tmp_path, signal):
    (tmp_path / "mine.py").write_text(STALLING)
    arguments = ("eval", tiny_tasks(tmp_path / "teas"), "--policy", "mine:stall", "--ray", cluster.address)
    with running(tmp_path, *arguments, cwd=tmp_path, env=cluster.env) as run:
        run.wait_for("stalling")
        actors = [
            proxy.parent() for proxy in named(cluster.process.children(recursive=True), "weblica.cache.proxy.server")
        ]
        theirs = [process for actor in actors for process in (actor, *actor.children(recursive=True))]
        run.process.send_signal(signal)
        assert run.process.wait(60) == {2: 130, 9: -9}[signal] and "Traceback" not in run.said
    assert len(theirs) > 4 and not survivors(theirs)


@pytest.mark.long
def test_a_sign_in_reaches_a_live_task_on_a_node(cluster, serve, tmp_path):
    origin = serve({"/": lambda request: f"Hello {request.cookies.get('who')}"})
    cookie = {"name": "who", "value": "Ada", "domain": "127.0.0.1", "path": "/"}
    (tmp_path / "state.json").write_text(json.dumps({"cookies": [cookie]}))
    task = weblica.Task(id="t", instruction="Look", url=origin.url, checks=[{"kind": "text", "text": "Hello Ada"}])
    weblica.save_tasks(tmp_path / "live.jsonl", [task])
    arguments = ("live.jsonl", "--policy", "idle", "--storage-state", "state.json", "--ray", cluster.address, "--json")
    with running(tmp_path, "eval", *arguments, cwd=tmp_path, env=cluster.env) as run:
        assert run.result()["success"] == 1


def test_an_address_without_a_cluster_is_refused_at_once(tmp_path):
    arguments = ("eval", tiny_tasks(tmp_path / "teas"), "--policy", "idle", "-o", tmp_path / "run", "--ray")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "No Ray cluster answers" in refusal(2, *arguments, f"127.0.0.1:{deaf.getsockname()[1]}")
    for address in ("local", "", "head:port", "http://127.0.0.1:8265"):
        assert "is no Ray address" in refusal(2, *arguments, address)
    assert not (tmp_path / "run").exists()


@pytest.mark.long
def test_nodes_start_their_own_instances_and_the_caller_merges_their_visits(cluster, site, tmp_path):  # noqa: F811
    arguments = (tasks_of(site, tmp_path), "-o", "run", "--app", site.command(), "--ray", cluster.address, "--json")
    with running(tmp_path, "eval", *arguments, "--policy", "solution", cwd=tmp_path, env=cluster.env) as run:
        result = run.result()
    assert (result["success"], result["used_app"], len(site.manifest.grown_from)) == (4, 3, 1)
    assert invoke("rerun", tmp_path / "run").exit_code == 0 and not list(cluster.homes.rglob("*.partial"))
