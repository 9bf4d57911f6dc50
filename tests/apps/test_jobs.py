"""Runs with an app behind their snapshot, and the tasks that are pinned to it."""

import json
import shutil

import pytest

import weblica
from tests.apps.conftest import sign_in, ticket
from tests.support.command import invoke, refusal
from tests.support.made import made
from tests.support.steps import click, goto, take
from weblica.http.rules import Rules
from weblica.rollout.runs.benchmarks import load_benchmarks
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.writer import write_snapshot
from weblica.snapshots.library.find import is_grown_from
from weblica.train.curriculum import Curriculum


def tasks_of(site, tmp_path):
    tasks = [site.task(f"new-{n}", [*sign_in(), *ticket(f"Leak {n}"), click("text=Home")], f"Leak {n}.") for n in "abc"]
    tasks.append(site.task("known", [*sign_in(), *ticket("The gate squeaks")], "Ticket: The gate"))
    weblica.save_tasks(tmp_path / "tasks.jsonl", tasks)
    return tmp_path / "tasks.jsonl"


def evaluated(*arguments):
    return json.loads(invoke("eval", *arguments, "--policy", "solution", "--json").stdout)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_run_grows_its_snapshot_once_and_repeats_without_the_app(site, tmp_path, workers):
    tasks, parent = tasks_of(site, tmp_path), site.digest
    first = evaluated(tasks, "-o", tmp_path / "run", "--app", site.command(), "--workers", workers)
    assert (first["success"], first["used_app"]) == (4, 3) and not site.running
    assert [ancestor.digest for ancestor in site.manifest.grown_from] == [parent]
    assert "ticket_app" not in (tmp_path / "run/run.json").read_text() and not list(tmp_path.glob("*.partial"))
    resumed = evaluated(tasks, "-o", tmp_path / "run", "--app", site.command(), "--attempts", 2, "--workers", 0)
    assert (resumed["resumed"], resumed["success"], resumed["used_app"]) == (4, 8, 3)
    started = site.started
    assert json.loads(invoke("rerun", tmp_path / "run", "--json").stdout)["identical_episodes"] == 8
    assert evaluated(tasks, "-o", tmp_path / "offline")["success"] == 4 and site.started == started


def test_an_episode_whose_password_the_app_refused_repeats_too(site, tmp_path):
    task = site.task("a", [], "Hello")

    def guess(view):
        return [*sign_in("ada", "a wrong guess 1"), click("text=About"), {"do": "stop"}][len(view.history)]

    assert weblica.evaluate([task], guess, tmp_path / "run", options={"app": site.command()}).failure == 1
    assert invoke("rerun", tmp_path / "run").exit_code == 0


def test_an_app_that_fails_gives_no_reward_and_the_run_goes_on(site, tmp_path):
    result = evaluated(tasks_of(site, tmp_path), "-o", tmp_path / "run", "--app", "echo no database; exit 3")
    assert (result["success"], result["failure"], result["env_error"]) == (1, 0, 3)
    assert "no database" in result["notes"][0]


def test_a_pinned_task_plays_on_the_child_alone_but_not_on_a_file_that_only_claims_to_be_one(
    site, tmp_path, monkeypatch
):
    task, parent = site.task("a", sign_in(), "At /about"), site.digest
    for path in "/about", "/more":
        with weblica.make(task, app=site.command()) as env:
            env.reset()
            take(env, *sign_in(), goto(path))
    monkeypatch.setenv("WEBLICA_HOME", str(tmp_path / "somebody-else"))
    with weblica.make(task) as env:
        env.reset()
        take(env, *sign_in(), goto("/about"))
        assert env.step({"do": "stop"})[1] == 1 and env._inner.digest == site.digest != parent
    with Snapshot(shutil.copy(site.path, tmp_path / "child.wacz")) as child:
        write_snapshot(site.path, child, Rules(child.rules.all[1:], child.rules.findings))
    assert site.manifest.grown_from and not is_grown_from(site.path, parent)
    with pytest.raises(weblica.InputError, match="Cannot find the snapshot"):
        weblica.make(task)


def test_training_takes_a_grown_snapshot_for_the_one_that_it_began_with(site, tmp_path):
    def digest():
        [tasks] = load_benchmarks(path, None, 0).values()
        return Curriculum(None, [tasks], [], []).digest

    path = tasks_of(site, tmp_path)
    before, parent = digest(), site.digest
    with weblica.make(site.path, app=site.command()) as env:
        env.reset()
        take(env, goto("/new"))
    assert digest() == before and site.digest != parent


def test_options_that_do_not_go_together_are_refused_before_anything_starts(site, tmp_path):
    tasks = tasks_of(site, tmp_path)
    assert "Give only one" in refusal(2, "eval", tasks, "--policy", "idle", "--app", "a", "--reset", "b")
    assert "with --app" in refusal(2, "serve", tasks, "--instances", 2)
    made(elsewhere := tmp_path / "elsewhere.wacz", site="https://shop.example/")
    with pytest.raises(weblica.InputError, match="Run each site by itself"):
        weblica.make_vec([site.path, elsewhere], app="true")
    with pytest.raises(weblica.InputError, match="https://shop.example .* --allow-writes"):
        weblica.make(elsewhere, reset="true")
    with pytest.raises(weblica.InputError, match="Record it first"):
        weblica.make("http://127.0.0.1:9/", app="true")
