"""The judge in `weblica eval`, and `weblica judge`."""

import json
import shutil
import signal
import threading

import pytest

import weblica
from tests.support.command import invoke, refusal, running, until
from tests.support.paths import STORED
from tests.support.scripted_judge import judging, stored_run
from tests.support.scripted_model import Say, ScriptedModel, Status, prompt_of, refused
from tests.support.steps import click
from tests.support.tiny_site import tiny_tasks
from weblica.core.io.job_folder import lock_folder
from weblica.judge import Blocklist, Judge


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WEBLICA_HOME", str(tmp_path / "home"))


def by_answer(body):
    """The answer tells the script what to make of it."""
    said = prompt_of(body)
    return refused() if "unspeakable" in said else '"answer": "good' in said


def judged(folder, server, *flags, status=0):
    done = invoke("judge", folder, "--judge-base-url", server.url, *flags, "--json")
    assert done.exit_code == status, done.output
    return json.loads(done.stdout)


def verdicts(folder):
    with weblica.Run(folder) as run:
        return run.settings.judge, [(episode.verdict.outcome, episode.verdict.judge) for episode in run.episodes()]


def test_precision_and_recall_against_the_checks_leave_the_score_alone(tmp_path):
    answers = [*["good"] * 3, *["bad"] * 2, "unspeakable", "good", *["bad"] * 4]
    run = stored_run(tmp_path / "run", answers, ["success"] * 6 + ["failure"] * 5)
    before = verdicts(run)
    with ScriptedModel(judging(supported=by_answer)) as server:
        result = judged(run, server)
        printed = invoke("judge", run, "--judge-model", "scripted", "--judge-base-url", server.url).stdout
    counts = ["true_positives", "false_positives", "false_negatives", "true_negatives", "unjudged"]
    assert [result["agreement"][name] for name in counts] == [3, 1, 2, 4, 1]
    assert "precision 75.0%, recall 60.0%, accuracy 70.0%" in printed and "1 unjudged" in printed
    assert [result[name] for name in ("episodes", "success", "failure", "env_error", "unjudged")] == [11, 6, 5, 0, 0]
    assert result["success_rate"] == 6 / 11 and verdicts(run) == before


def test_a_block_is_told_and_its_rest_ends_when_the_judge_takes_it_back(tmp_path):
    run = stored_run(tmp_path / "run", ["good"])
    with ScriptedModel(judging(blocked=True)) as server:
        error, rest = judged(run, server)["notes"]
        assert error.startswith("Environment error (1)") and "12 hours" in rest and str(Blocklist().path) in rest
        server.script = judging(blocked=Status(400))
        judged(run, server, "--judge-no-cache")
        assert Blocklist().is_listed("teas.example")
        server.script = judging()
        assert judged(run, server, "--judge-no-cache")["notes"][0].startswith("Taken off the blocklist")
    assert not Blocklist().is_listed("teas.example")


def test_judging_again_asks_only_what_failed(tmp_path):
    run = stored_run(tmp_path / "run", ["good", "bad", "unspeakable"])
    with ScriptedModel(judging(supported=by_answer)) as server:
        assert judged(run, server)["unjudged"] == 1
        server.script, server.requests = judging(), []
        result = judged(run, server)
    assert len(server.requests) == 1 and (result["judged"], result["changed"]) == (3, 1)
    assert verdicts(run) == ("scripted", [("success", "scripted"), ("failure", "scripted"), ("success", "scripted")])


def test_a_failed_call_costs_a_verdict_only_for_another_judge_and_it_is_said(tmp_path):
    run = stored_run(tmp_path / "run", ["bad", "unspeakable"])
    with ScriptedModel(judging()) as server:
        judged(run, server, "--judge-model", "a")
        server.script = judging(supported=by_answer)
        assert "1 kept this judge's" in judged(run, server, "--judge-model", "a", "--judge-no-cache")["notes"][1]
        assert verdicts(run) == ("a", [("failure", "a"), ("success", "a")])
        assert "1 lost the verdict of a" in judged(run, server, "--judge-model", "b")["notes"][1]
        assert verdicts(run) == ("b", [("failure", "b"), ("unjudged", "b")])
        server.script = lambda _: "Verdict: SUCCESS"
        assert "No episode got a verdict" in judged(run, server, "--judge-model", "c", status=1)["stopped"]
        assert verdicts(run) == ("b", [("failure", "b"), ("unjudged", "b")])


def test_a_dead_or_useless_server_stops_it_early(tmp_path):
    run = stored_run(tmp_path / "run", ["good"] * 40)
    with ScriptedModel(lambda _: refused()) as server:
        assert "20 episodes in a row" in judged(run, server, status=1)["stopped"] and len(server.requests) < 40
    assert "Cannot reach the model server" in judged(run, server, "--judge-model", "m", status=1)["stopped"]
    assert verdicts(run) == (None, [("unjudged", None)] * 40)


def test_going_on_does_not_take_scattered_failures_for_a_useless_server(tmp_path, monkeypatch):
    monkeypatch.setattr("weblica.rollout.circuit_breaker.ERRORS_IN_A_ROW", 2)
    run = stored_run(tmp_path / "run", ["unspeakable", "good", "unspeakable", "good", "last"])
    with ScriptedModel(
        judging(supported=lambda body: Status(401) if '"last"' in prompt_of(body) else by_answer(body))
    ) as server:
        judged(run, server, "--judge-concurrency", 1, status=1)
        server.script = judging(supported=by_answer)
        result = judged(run, server, "--judge-concurrency", 1)
    assert (result["success"], result["failure"], result["unjudged"]) == (2, 1, 2)


def test_ctrl_c_leaves_the_run_as_it_was_and_loses_no_verdict(tmp_path):
    run, hanging = stored_run(tmp_path / "run", ["good", "slow"]), threading.Event()

    def slowly(body):
        if '"answer": "slow' not in prompt_of(body):
            return True
        hanging.set()
        return Say(delay=600)

    flags = ["--judge-no-cache", "--judge-concurrency", 1]
    with ScriptedModel(judging(supported=slowly)) as server:
        with running(tmp_path, "judge", run, "--judge-base-url", server.url, *flags) as command:
            until(hanging.is_set, "the second episode")
            command.process.send_signal(signal.SIGINT)
            assert command.process.wait(60) == 130
        assert verdicts(run) == (None, [("unjudged", None)] * 2)
        server.script = judging(supported=False)
        judged(run, server, *flags)
    assert [outcome for outcome, _ in verdicts(run)[1]] == ["success", "failure"]
    assert not (run / "judging.jsonl").exists()


def test_a_stored_journal_serves_its_own_judge_only(tmp_path):
    stored = STORED
    with ScriptedModel(judging()) as server:
        for name, from_journal in (("scripted", True), ("other", False)):
            run = shutil.copytree(stored / "run-1", tmp_path / name)
            shutil.copy(stored / "judging-1.jsonl", run / "judging.jsonl")
            assert (judged(run, server, "--judge-model", name)["agreement"]["true_positives"] == 0) == from_journal
        (run / "judging.jsonl").write_text('{"version": 2, "anything": "else"}')
        assert "Upgrade" in refusal(2, "judge", run, "--judge-base-url", server.url)


def test_bad_input_is_refused(tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL"):
        monkeypatch.delenv(name, raising=False)
    run = stored_run(tmp_path / "run", ["good"])
    assert "needs a model" in refusal(2, "judge", run)
    with ScriptedModel(judging()) as server, lock_folder(run):
        assert "is not a run" in refusal(2, "judge", tmp_path, "--judge-base-url", server.url)
        assert "Another job" in refusal(2, "judge", run, "--judge-base-url", server.url)


def test_eval_judges_tasks_without_checks_and_leaving_the_snapshot_is_no_block(tmp_path):
    price = weblica.load_tasks(tiny_tasks(tmp_path / "teas"))[1].model_dump() | {"checks": []}
    astray = price | {"id": "astray", "solution": [click("text=Gone"), {"do": "stop", "answer": "I was blocked."}]}
    weblica.save_tasks(tasks := tmp_path / "unchecked.jsonl", [weblica.Task(**price), weblica.Task(**astray)])
    script = judging(blocked=True, fact=lambda body: "$12.50" in prompt_of(body))
    with ScriptedModel(script) as server:
        flags = ["--judge-base-url", server.url, "--judge-text"]
        result = json.loads(
            invoke("eval", tasks, "--policy", "solution", "-o", tmp_path / "r", *flags, "--json").stdout
        )
        assert [result[name] for name in ("success", "failure", "env_error", "left_snapshot")] == [1, 1, 0, 1]
        again = judged(tmp_path / "r", server, "--judge-text")
    assert (again["success"], again["changed"], again["usage"]["calls"]) == (1, 0, 0)


def test_a_live_challenge_is_an_environment_error_and_its_host_rests(tmp_path, serve):
    walled = serve({"/": "<a href=/sencha>Sencha</a>", "/sencha": "Pick the teapots to show that you are a person"})
    steps = [click("text=Sencha"), {"do": "stop"}]
    open_ = serve({"/": "Sencha $12.50"})
    tasks = [
        weblica.Task(id="walled", instruction="Find Sencha", url=walled.url, solution=steps),
        weblica.Task(
            id="checked",
            instruction="Open /a",
            url=open_.url,
            checks=[{"kind": "url", "url": "/a"}],
            solution=steps[1:],
        ),
    ]

    def outcomes():
        weblica.evaluate(tasks, "solution", tmp_path / "run", judge=Judge(server.model(), text=True))
        return [outcome for outcome, _ in verdicts(tmp_path / "run")[1]]

    with ScriptedModel(judging(blocked=lambda body: "you are a person" in prompt_of(body) or Status(500))) as server:
        assert outcomes() == ["env_error", "unjudged"]
        server.script = judging()
        assert outcomes() == ["env_error", "failure"]
        with pytest.raises(weblica.InputError, match="begun with the judge"):
            weblica.evaluate(tasks, "solution", tmp_path / "run")
        server.script = judging(blocked=Status(401))
        cut_off = weblica.evaluate(tasks[1:], "solution", tmp_path / "cut", judge=Judge(server.model()))
        assert (cut_off.ok, cut_off.failure, cut_off.unjudged) == (False, 0, 1)
    assert Blocklist().is_listed(walled.url) and not Blocklist().is_listed(open_.url)


def test_a_real_server_gives_a_verdict_from_text(tmp_path, llama):
    """An episode that ran out of steps takes one call."""
    result = judged(run := stored_run(tmp_path / "run", [None], ending="step_limit"), llama, "--judge-text")
    assert result["unjudged"] == 0 and result["usage"]["tokens_out"] > 0
    assert verdicts(run)[0] == f"{llama.name} (text)"
