"""Text environments in `eval`, runs, `rerun` and reports."""

import json
import os
import re
import shutil
from pathlib import Path

import psutil
import pytest

import weblica
from tests.support.command import invoke, refusal, running
from tests.support.paths import STORED
from tests.support.scripted_model import ScriptedModel, cut, prompt_of
from weblica.agent.policy import Past, View
from weblica.agent.prompt import Prompting
from weblica.env.text.games import GuessTheNumber
from weblica.rollout.runs.benchmarks import load_benchmarks

EASY = "game:GuessTheNumber-v0-easy"


def printed(*arguments):
    done = invoke(*arguments, "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def episodes_of(folder):
    with weblica.Run(folder) as run:
        return run.episodes()


def test_the_seed_decides_the_problems():
    def seeds(limit, seed):
        return {task.env.seed for task in load_benchmarks(EASY, limit, seed)[EASY]}

    assert (len(seeds(None, 0)), len(seeds(7, 0))) == (100, 7)
    assert seeds(7, 0) == seeds(7, 0) and not seeds(None, 0) & seeds(None, 1)
    assert [len(load_benchmarks("qa:sample", limit, 0)["qa:sample"]) for limit in (None, 5, 500)] == [20, 5, 20]


def test_the_solvers_win_with_no_browser_and_the_run_repeats(tmp_path):
    before = set(psutil.Process().children(recursive=True))
    ids = [EASY, "game:Sudoku-v0-easy,clues=12", "game:Minesweeper-v0-easy", "math:sample", "qa:sample"]
    command = ["eval", *ids, "--policy", "solution", "--limit", 4, "-o", tmp_path]
    result = printed(*command)
    assert (result["success"], list(result["by"]["benchmark"])) == (20, sorted(ids))
    assert result["by"]["benchmark"][ids[1]]["mean_steps"] == 4
    assert printed(*command, "--attempts", 2)["resumed"] == 20
    assert printed("rerun", tmp_path)["identical_episodes"] == 40
    assert not (tmp_path / "screens").exists()

    def watching(view):
        assert set(psutil.Process().children(recursive=True)) <= before
        return view.observation.choices[0]

    assert weblica.evaluate(EASY, watching, tmp_path / "watched", limit=1).episodes == 1


def test_a_near_miss_is_paid_and_is_no_win(tmp_path):
    result = printed("eval", EASY, "--policy", "random", "--limit", 30, "-o", tmp_path)
    assert 0 < result["success"] < 30 == result["success"] + result["failure"]
    lost = [episode for episode in episodes_of(tmp_path) if episode.verdict.outcome == "failure"]
    assert all(one.ending == "step_limit" and one.rewards[:3] == [0, 0, 0] and one.rewards[3] < 1 for one in lost)
    assert any(episode.rewards[3] > 0 for episode in lost)


def test_rerun_finds_a_game_that_has_changed(tmp_path, monkeypatch):
    printed("eval", EASY, "--policy", "solution", "--limit", 1, "-o", tmp_path)
    play = GuessTheNumber.play
    for change, what in (({"text": "Hm."}, "the text is now 'Hm.'"), ({"reward": 0.5}, "the reward is now 0.5")):
        monkeypatch.setattr(GuessTheNumber, "play", lambda *given, change=change: play(*given)._replace(**change))
        done = invoke("rerun", tmp_path)
        assert done.exit_code == 1 and f"differs at step 1: {what}" in done.stdout


def test_a_run_goes_on_only_with_its_own_policy_and_limit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for module in ("first_mind", "second_mind"):
        Path(f"{module}.py").write_text("def p(view):\n    return 'No idea.'")
    command = "eval", "qa:sample", "-o", "run", "--limit"
    printed(*command, 2, "--policy", "first_mind:p")
    assert "had 2 episodes already" in invoke(*command, 2, "--policy", "first_mind:p").stdout
    assert "with the policy first_mind:p." in refusal(2, *command, 2, "--policy", "second_mind:p")
    assert "--limit 2" in refusal(2, *command, 3, "--policy", "first_mind:p")
    one, same, other = (lambda _: "a"), (lambda _: "a"), (lambda _: "b")
    assert [weblica.evaluate("qa:sample", policy, "lambdas", limit=1).resumed for policy in (one, same)] == [0, 1]
    with pytest.raises(weblica.InputError, match="begun with the policy"):
        weblica.evaluate("qa:sample", other, "lambdas", limit=1)


def test_what_would_score_0_by_an_oversight_is_refused(tmp_path, monkeypatch):
    with pytest.raises(weblica.InputError, match="returned None"):
        weblica.evaluate(EASY, lambda _: None, tmp_path / "none", limit=1)
    monkeypatch.setattr(GuessTheNumber, "respond", lambda *_: ("Done.", 1.0, True, False, {}))
    with pytest.raises(weblica.InputError, match=r"without info\[.success.\]"):
        weblica.evaluate(EASY, "random", tmp_path / "silent", limit=1)


def test_a_model_plays_a_game_and_does_maths(tmp_path):
    (file := tmp_path / "sums.jsonl").write_text(
        "".join(json.dumps({"question": f"Halve {n}.", "answer": f"{n}/2"}) + "\n" for n in (1, 3, 5))
    )

    def script(body):
        if halved := re.match(r"Halve (\d)", prompt_of(body)):
            return {"1": r"<b>It is</b> \boxed{0.5}", "3": r"\boxed{2.5}", "5": cut("Let me")}[halved[1]]
        return f"<think>Count.</think>\\boxed{{{len(body['messages']) // 2 + 1}}}"

    game, run = f"{EASY},max_turns=10", tmp_path / "run"
    with ScriptedModel(script) as server:
        model = ["--model", "scripted", "--base-url", server.url]
        result = printed("eval", game, f"math:{file}", "--limit", 3, "-o", run, *model)
    scores = result["by"]["benchmark"]
    assert (scores[game]["success"], scores[f"math:{file}"]["success"]) == (3, 1)
    assert (result["format_errors"], result["judge"]) == (1, None)
    longest = max((request["messages"] for request in server.requests), key=len)
    assert [message["role"] for message in longest[:3]] == ["user", "assistant", "user"]
    assert prompt_of({"messages": longest[1:3]}) == "\\boxed{1}\nThe target is higher than 1."

    file.unlink()  # the run has its problems
    assert printed("rerun", run)["identical"]
    assert invoke("view", run, "-o", tmp_path / "report" / "index.html").exit_code == 0
    report = "".join(path.read_text() for path in (tmp_path / "report").rglob("*.js"))
    assert "The target is higher than 1." in report and "It is" in report and "<b>It is" not in report
    page = (tmp_path / "report" / "index.html").read_text()
    assert "By benchmark" in page and not re.search("Left snapshot|By site|By difficulty", page)
    rows = printed("sft", run, "-o", tmp_path / "rows.jsonl")["rows"]
    assert rows == sum(len(one.turns) for one in episodes_of(run) if one.verdict.reward)


def test_text_runs_are_compared_under_other_names_too(tmp_path):
    printed("eval", EASY, "--policy", "idle", "--limit", 1, "-o", tmp_path / "one")
    printed("eval", f"{EASY},max_turns=4", "--policy", "solution", "--limit", 1, "-o", tmp_path / "other")
    printed("view", tmp_path / "one", tmp_path / "other", "-o", tmp_path / "report" / "index.html")
    assert any("Yes, it is" in path.read_text() for path in (tmp_path / "report").rglob("*.js"))


def test_a_chat_that_is_too_long_keeps_the_rules_and_its_last_turns():
    seen = [weblica.Observation(b"", "", "", text) for text in ("rules", "one", "two", "three")]
    opening = View("", seen[0], (), 9, 0)
    history = [
        Past(before, Prompting().decision(reply, opening), None) for before, reply in zip(seen[:3], "abc", strict=True)
    ]
    view = View("", seen[3], history, 6, 0)
    shorter = Prompting().shorter(view)
    assert [said.parts[0] for said in shorter.conversation(view)] == ["rules", "c", "three"]
    assert shorter.shorter(view) is None


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"id": "qa:own.jsonl"}, "must have its `problem`"),
        ({"id": "qa:sample", "options": {"source": "own.jsonl"}}, "env.options.source"),
        ({"id": EASY, "options": {"verbose": 1}}, "only sizes"),
        ({"id": "weblica.env.text.games:GuessTheNumber"}, "no environment"),
        ({"id": "GEM:rg:countdown"}, "may run a reply as code"),
    ],
)
def test_a_task_file_names_no_file_and_no_module(tmp_path, monkeypatch, env, message):
    monkeypatch.chdir(tmp_path)
    Path("own.jsonl").write_text('{"question": "Q", "answer": "A"}')
    Path("tasks.jsonl").write_text(json.dumps({"id": "a", "instruction": "Go.", "env": env}))
    assert message in refusal(2, "eval", "tasks.jsonl", "--policy", "solution")
    assert not Path("run").exists()


def test_no_reader_of_task_files_takes_a_scorer_that_may_run_a_reply(tmp_path):
    (file := tmp_path / "tasks.jsonl").write_text(
        '{"id": "a", "instruction": "Go.", "env": {"id": "gem:rg:countdown"}}'
    )
    with pytest.raises(weblica.InputError, match="may run a reply as code"):
        weblica.load_tasks(file)


@pytest.mark.long
def test_a_hugging_face_data_set_is_read_by_its_split(tmp_path):
    (folder := tmp_path / "owner" / "sums").mkdir(parents=True)
    for split, count in (("train", 3), ("test", 2)):
        (folder / f"{split}.csv").write_text("problem,answer\n" + "What is 1 + 1?,2\n" * count)
    offline = {"cwd": tmp_path, "env": os.environ | {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}}
    with running(tmp_path, "eval", "math:owner/sums,split=test", "--policy", "solution", "--json", **offline) as job:
        assert job.result()["success"] == 2
    with running(tmp_path, "eval", "math:owner/sums", "--policy", "solution", **offline) as job:
        job.wait_for("has the splits train, test. Add ,split=NAME")


def test_a_stored_run_of_every_game_still_repeats(tmp_path):
    run = shutil.copytree(STORED / "run-text-1", tmp_path / "run")
    assert printed("rerun", run)["identical_episodes"] == 5
