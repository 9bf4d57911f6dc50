"""`weblica eval` and `weblica rerun`, with baselines and policies of one's own."""

import json
import shutil
import signal
import sqlite3
from pathlib import Path

import psutil
import pytest

import weblica
from tests.support.command import invoke, refusal, running
from tests.support.origin import page
from tests.support.paths import STORED
from tests.support.steps import click
from tests.support.tiny_site import tiny_tasks
from weblica.cli.commands.eval import score_lines
from weblica.core.actions import Click
from weblica.core.episode import Episode, Verdict, screen_hash
from weblica.core.progress import Thinned
from weblica.rollout import circuit_breaker
from weblica.rollout.runs.scores import interval, pass_at_k, score
from weblica.rollout.runs.store import WritableRun
from weblica.tasks.files import load_tasks, save_tasks

STALLING = """
import asyncio, itertools, sys
calls = itertools.count()
async def quitter(view):
    if next(calls) == 2:
        print("stalling", file=sys.stderr, flush=True)
        await asyncio.Event().wait()
    return {"do": "stop", "answer": "12.50"}
"""


@pytest.fixture
def tasks(tmp_path):
    return tiny_tasks(tmp_path / "teas")


def evaluated(*arguments):
    done = invoke("eval", *arguments, "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def episodes_of(folder):
    with weblica.Run(folder) as run:
        return run.episodes()


def test_a_solution_whose_click_fails_is_not_paid_for_its_answer(tasks, tmp_path):
    whole = load_tasks(tasks)[0]
    broken = whole.model_copy(update={"id": "broken", "solution": (Click(selector="#nope"), *whole.solution)})
    save_tasks(tasks, [whole, broken])
    scores = evaluated(tasks, "--policy", "solution", "-o", tmp_path / "run")
    assert (scores["success"], scores["failure"]) == (1, 1)


def test_solutions_score_all_and_idling_nothing_and_both_repeat(tasks, tmp_path):
    other = tiny_tasks(tmp_path / "more")
    solved = evaluated(tasks, other.parent, "--policy", "solution", "-o", tmp_path / "a")
    assert [solved[name] for name in ("episodes", "success", "success_rate", "mean_steps")] == [4, 4, 1, 2]
    assert {name: {label: s["episodes"] for label, s in groups.items()} for name, groups in solved["by"].items()} == {
        "benchmark": {"teas": 2, "more": 2},
        "skill": {"nav": 4, "table": 2},
        "difficulty": {"easy": 2, "hard": 2},
        "site": {"teas": 4},
    }
    assert len(list((tmp_path / "a" / "screens").rglob("*.png"))) == 3
    printed = invoke("eval", tasks, "--policy", "idle", "-o", tmp_path / "b").stdout
    assert "0.0%" in printed and "100.0%" not in printed
    assert json.loads(invoke("rerun", tmp_path / "a", "--json").stdout)["identical_episodes"] == 4


@pytest.mark.long
def test_results_do_not_depend_on_envs_and_an_episode_is_small(tasks, tmp_path):
    for envs in (1, 4):
        evaluated(
            tasks,
            "--policy",
            "random",
            "--attempts",
            2,
            "--max-steps",
            "3,4,5",
            "--envs",
            envs,
            "-o",
            tmp_path / f"{envs}",
        )
    episodes = episodes_of(tmp_path / "1")
    assert episodes == episodes_of(tmp_path / "4")
    assert [len(episode.turns) for episode in episodes] == [3, 3, 5, 5] and episodes[2].turns != episodes[3].turns

    turn = episodes[0].turns[0]
    screens = [
        turn.screen.model_copy(update={"hash": screen_hash(bytes([n])), "url": f"https://teas.example/{n}"})
        for n in range(70)
    ]
    longest = episodes[0].model_copy(update={"turns": tuple(turn.model_copy(update={"screen": s}) for s in screens)})
    with WritableRun(tmp_path / "1") as run:
        run.add(longest)
    database = sqlite3.connect(tmp_path / "1" / "episodes.sqlite")
    assert database.execute("select max(length(record)) from episodes").fetchone()[0] < 4000


def test_leaving_the_snapshot_is_no_way_to_dodge_a_failure(tasks, tmp_path):
    def wanderer(view):
        if view.history:
            return {"do": "stop"}
        return click("text=Assam" if "Assam" in view.instruction else "text=Gone")

    result = weblica.evaluate(tasks, wanderer, tmp_path / "run")
    assert (result.success_rate, result.left_snapshot, result.success_rate_inside) == (0.5, 1, 1)
    assert episodes_of(tmp_path / "run")[1].turns[0].screen.misses == ("GET https://teas.example/gone",)
    assert "1 episode left the snapshot. The others' success is 100.0%." in score_lines(result, result.by)
    result.success_rate_inside = None
    assert "1 episode left the snapshot. No other was scored." in score_lines(result, result.by)


def test_a_bad_reply_is_counted_and_shown_back_and_steps_run_out(tasks, tmp_path):
    shown = []

    async def babbler(view):
        shown.extend(past.error for past in view.history)
        return {"do": "fly"}

    result = weblica.evaluate(weblica.load_tasks(tasks)[:1], babbler, tmp_path / "run", max_steps=2)
    assert (result.failure, result.format_errors) == (1, 2) and "must be one of click" in shown[0]
    assert episodes_of(tmp_path / "run")[0].ending == "step_limit"


def test_half_a_character_in_an_upload_is_a_bad_reply_and_ends_no_run(tasks, tmp_path):
    upload = {"do": "upload", "name": "a.txt", "text": "\ud83d"}
    result = weblica.evaluate(weblica.load_tasks(tasks)[:1], lambda _: upload, tmp_path / "run", max_steps=1)
    assert (result.failure, result.format_errors) == (1, 1)


def test_errors_are_no_zeros_and_are_tried_again(serve, tmp_path, monkeypatch):
    origin, gone = serve({"/": "Hello"}), serve({})
    gone.stop()
    check = {"kind": "text", "text": "Hello"}
    tasks = [
        weblica.Task(id="fine", instruction="Look", url=origin.url, checks=[check]),
        weblica.Task(id="down", instruction="Look", url=gone.url, checks=[check]),
        weblica.Task(id="open", instruction="Look", url=origin.url),
    ]
    result = weblica.evaluate(tasks, "idle", tmp_path / "run")
    assert (result.success, result.failure, result.env_error, result.unjudged, result.success_rate) == (1, 0, 1, 1, 1)
    with weblica.Run(tmp_path / "run") as run:
        assert run.stored_observations(run.episodes()[0])[0].text == "Hello"
    monkeypatch.setattr(circuit_breaker, "ERRORS_IN_A_ROW", 1)
    again = weblica.evaluate(tasks, "idle", tmp_path / "run")
    assert (again.resumed, again.ok) == (2, False) and "in a row" in again.stopped
    assert "only those can be run again" in refusal(2, "rerun", tmp_path / "run")


def test_one_dead_site_stops_no_run_and_errors_that_last_do_not_keep_it_from_the_rest(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(circuit_breaker, "ERRORS_IN_A_ROW", 2)
    down, also_down = (serve({"/": lambda _: page("Back soon", status=503)}) for _ in range(2))
    sites, check = [down, down, also_down, serve({"/": "Hello"})], {"kind": "text", "text": "Hello"}
    tasks = [weblica.Task(id=f"{n}", instruction="Look", url=site.url, checks=[check]) for n, site in enumerate(sites)]
    first, second = (weblica.evaluate(tasks, "idle", tmp_path / "run", envs=1, options={"rate": 99}) for _ in range(2))
    assert (first.episodes, first.env_error, first.ok) == (3, 3, False) and "answers 503" in first.stopped
    assert (second.success, second.failure, second.env_error) == (1, 0, 3)


def test_a_check_whose_page_is_down_neither_passes_nor_fails(serve, tmp_path):
    site, gone = serve({"/": "Hello", "/cart": lambda _: page("Back soon", status=503)}), serve({})
    gone.stop()
    tasks = [
        weblica.Task(id=at, instruction="Look", url=site.url, checks=[{"kind": "text", "text": "Hello", "at": at}])
        for at in ("/", "/cart", f"{gone.url}/")
    ]
    result = weblica.evaluate(tasks, "idle", tmp_path / "run", options={"allow_private": True})
    assert (result.success, result.failure, result.env_error) == (1, 0, 2)


def test_a_start_page_that_the_snapshot_lacks_is_no_failure(tasks, tmp_path):
    task = weblica.load_tasks(tasks)[0].model_copy(update={"url": "/gone#top"})
    result = weblica.evaluate([task], "idle", tmp_path / "run")
    assert (result.env_error, result.failure) == (1, 0) and "lacks the start page" in result.notes[0]


def test_a_sign_in_reaches_live_tasks_only_and_a_run_keeps_its_options_but_no_cookie(tasks, serve, tmp_path):
    site, run = serve({"/": lambda request: "Hello" if request.cookies.get("id") else "Who?"}), tmp_path / "run"
    task = weblica.Task(id="in", instruction="Look", url=site.url, checks=[{"kind": "text", "text": "Hello"}])
    weblica.save_tasks(live := tmp_path / "live.jsonl", [task])
    cookie = {"name": "id", "value": "opensesame", "domain": "127.0.0.1", "path": "/"}
    (state := tmp_path / "state.json").write_text(json.dumps({"cookies": [cookie]}))
    command = (tasks, live, "--policy", "idle", "--limit", 1, "-o", run)
    assert "storage state" in refusal(2, "eval", *command, "--storage-state", tmp_path / "none") and not run.exists()
    result = evaluated(*command, "--storage-state", state)
    assert (result["success"], result["failure"]) == (1, 1)
    assert not any(b"opensesame" in path.read_bytes() for path in run.rglob("*") if path.is_file())
    assert "begun with --storage-state." in refusal(2, "eval", *command)
    assert "begun without --allow-writes." in refusal(2, "eval", *command, "--storage-state", state, "--allow-writes")
    assert evaluated(*command, "--storage-state", state, "--rate", 9)["resumed"] == 2


def test_a_log_gets_the_first_counts_then_a_few_and_the_last():
    said, now = [], 0
    log = Thinned(said.append, lambda: now)
    for now in range(1, 86):
        log(f"{now} of 85 episodes")
    for port in range(60):
        log(f"Missed port {port}")
    assert [int(line.split()[0]) for line in said[:-60]] == [*range(1, 51), 60, 70, 80, 85]


def test_rerun_names_the_first_step_that_differs(tasks, tmp_path):
    weblica.evaluate(tasks, "solution", tmp_path / "run")
    with WritableRun(tmp_path / "run") as run:
        run.add(run.episodes()[1].model_copy(update={"seed": 5}))
    done = invoke("rerun", tmp_path / "run", "--json")
    [difference] = json.loads(done.stdout)["differences"]
    assert (done.exit_code, difference["task_id"], difference["step"]) == (1, "price", 1)
    assert Path(difference["now"]).read_bytes() != Path(difference["stored"]).read_bytes()


def test_ctrl_c_loses_nothing_and_the_run_goes_on(tasks, tmp_path):
    (tmp_path / "mine.py").write_text(STALLING)
    arguments = "eval", tasks, "--policy", "mine:quitter", "--attempts", 2, "--envs", 1, "-o", tmp_path / "run"
    with running(tmp_path, *arguments, cwd=tmp_path) as command:
        command.wait_for("stalling")
        assert "Another job" in refusal(2, "eval", tasks, "--policy", "idle", "-o", tmp_path / "run")
        children = command.descendants()
        command.process.send_signal(signal.SIGINT)
        assert command.process.wait(60) == 130 and "Traceback" not in command.said
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 20)[1])

    def quitter(view):
        return {"do": "stop", "answer": "12.50"}

    quitter.__module__, quitter.__qualname__ = "mine", "quitter"  # as if it were mended in its file
    result = weblica.evaluate(tasks, quitter, tmp_path / "run", attempts=2)
    assert (result.resumed, result.episodes, result.success) == (2, 4, 2)
    assert "begun with the policy mine:quitter." in refusal(
        2, "eval", tasks, "--policy", "idle", "-o", tmp_path / "run"
    )


def test_bad_input_is_refused_before_any_work(tasks, tmp_path):
    def message(*arguments):
        return refusal(2, "eval", *arguments, "-o", tmp_path / "run")

    assert "solution, random, overlap, idle" in message(tasks, "--policy", "best")
    assert "Cannot load the policy" in message(tasks, "--policy", "no_such_module:act")
    assert "three for easy" in message(tasks, "--policy", "idle", "--max-steps", "1,2")
    assert "has no solution" in message(STORED / "tasks-1.jsonl", "--policy", "solution")
    assert "is not a run" in refusal(2, "eval", tasks, "--policy", "idle", "-o", tasks.parent)
    (tasks.parent / "teas.wacz").unlink()
    assert "teas.wacz" in message(tasks, "--policy", "idle")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_run_that_signed_in_repeats(tmp_path, version):
    """At version 1 any password signed in. At version 2 the run has a stand-in for the one in its task."""
    run = shutil.copytree(STORED / f"run-password-{version}", tmp_path / "stored") / "run"
    assert json.loads(invoke("rerun", run, "--json").stdout)["identical_episodes"] == 1
    [episode] = episodes_of(run)
    assert episode.verdict.outcome == "success"
    assert (episode.turns[0].actions[0].text == "made-up-71") == (version == 1)


def test_a_run_of_version_1_opens_and_a_newer_or_damaged_one_is_named(tmp_path):
    run = shutil.copytree(STORED / "run-1", tmp_path / "run")
    first, second = episodes_of(run)
    assert (first.verdict.outcome, second.answer, second.turns[0].screen.title) == ("success", "$12.50", "Sencha")
    (run / "episodes.sqlite").write_bytes(b"no database" * 100)
    assert "damaged" in refusal(2, "rerun", run)
    (run / "run.json").write_text('{"version": 3}')
    assert "Upgrade" in refusal(2, "rerun", run)


def test_pass_at_k():
    assert [pass_at_k(8, 2, k) for k in (1, 2, 4, 8)] == pytest.approx([0.25, 0.4643, 0.7857, 1], abs=1e-4)


def test_the_interval_is_wilsons_and_attempts_that_agree_count_once():
    assert interval([(1, 1)] * 8 + [(1, 0)] * 2) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert interval([(4, 4)] * 8 + [(4, 0)] * 2) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert interval([(4, 2)] * 10) == pytest.approx((0.3520, 0.6480), abs=1e-4)
    assert interval([(4, 0)] * 10) == pytest.approx((0, 0.2775), abs=1e-4)


def test_nothing_scored_is_no_rate():
    fields = {"benchmark": "b", "task_id": "t", "attempt": 0, "digest": None, "seed": 0, "start": None}
    found = score([Episode(**fields, ending="crash", verdict=Verdict(outcome="env_error"))])
    assert (found.env_error, found.success_rate, found.interval, found.pass_at) == (1, None, None, {})
