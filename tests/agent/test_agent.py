"""A served model as the agent, and `weblica eval --model`."""

import asyncio
import json
import re
from dataclasses import replace

import pytest

import weblica
from tests.agent.test_dialects import SEEN, VIEW, after, call
from tests.support.command import invoke, refusal
from tests.support.scripted_judge import judging
from tests.support.scripted_model import Say, ScriptedModel, Status, cut, images_of, in_turn, prompt_of, refused
from tests.support.tiny_site import tiny_tasks
from weblica.agent.model_agent import ModelAgent
from weblica.agent.prompt import Prompting
from weblica.llm import CallFailed, ModelUnusable

BACK, STOP = '{"do": "back"}', '{"do": "stop"}'
TOO_LONG = Status(400, "This model's maximum context length is 4096 tokens")


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    return tiny_tasks(tmp_path_factory.mktemp("agent") / "teas")


def acted(server, view=VIEW, model=None, **options):
    async def act():
        async with ModelAgent(server.model(**model or {}), **options) as agent:
            return await agent.act(view)

    return asyncio.run(act())


def episodes_of(folder):
    with weblica.Run(folder) as run:
        return run.episodes()


def reader(body):
    """Solves the tiny site's tasks in text mode."""
    if "Step 2 of" in prompt_of(body):
        return {"do": "stop", "answer": "12.50"}
    return {"do": "click", "element": 2 if "Task: Open" in prompt_of(body) else 1}


@pytest.mark.parametrize(
    ("failure", "reason", "tries"),
    [("", "empty", 3), (refused(), "refusal", 3), (Status(500), "server", 6), (Status(429), "busy", 6)],
)
def test_a_failure_is_retried_and_then_is_no_decision(failure, reason, tries):
    with ScriptedModel(in_turn(failure, failure, BACK, failure)) as server:
        assert acted(server).actions[0].do == "back"
        with pytest.raises(CallFailed) as failed:
            acted(server)
    assert (failed.value.reason, len(server.requests)) == (reason, 3 + tries)
    assert len({body["seed"] for body in server.requests[:3]}) == (3 if tries == 3 else 1)


def test_a_time_out_is_no_decision_and_a_cut_reply_is_a_format_error():
    with ScriptedModel(lambda body: Say(BACK, delay=0.3)) as server, pytest.raises(CallFailed, match="timed out"):
        acted(server, model={"timeout": 0.05})
    with ScriptedModel(lambda body: cut(BACK)) as server:
        decision = acted(server)
    assert (decision.actions, decision.reply) == ((), BACK) and "cut off" in decision.error and decision.tokens_out


def test_calls_are_seeded_by_the_view_and_never_cached(tmp_path):
    with ScriptedModel(lambda body: BACK) as server:
        for view in (VIEW, VIEW, replace(VIEW, seed=1), after([BACK], Prompting())):
            acted(server, view, {"cache": tmp_path / "replies.sqlite"})
    seeds = [body["seed"] for body in server.requests]
    assert len(seeds) == 4 and seeds[0] == seeds[1] and len(set(seeds)) == 3


def test_a_short_context_shrinks_the_window_and_then_the_text():
    view = after([BACK] * 6, Prompting(), replace(SEEN, text="#" * 9000))
    with ScriptedModel(lambda body: TOO_LONG if len(images_of(body)) > 2 else BACK) as server:
        assert acted(server, view).actions
    assert [len(images_of(body)) for body in server.requests] == [5, 3, 2]
    with ScriptedModel(lambda body: TOO_LONG) as server, pytest.raises(CallFailed, match="too long"):
        acted(server, view, text=True, window=1)
    assert [prompt_of(body).count("#") for body in server.requests] == [16000, 8000, 4000, 2000, 1000]


def test_errors_are_shown_back_and_counted_and_no_reply_is_unjudged(tasks, tmp_path):
    def script(body):
        return ["Er.", BACK, STOP][len(body["messages"]) // 2 - 1] if "Task: Open" in prompt_of(body) else ""

    with ScriptedModel(script) as server:
        done = invoke("eval", tasks, "--base-url", server.url, "--temperature", 0, "-o", tmp_path / "run", "--json")
    printed, [tried, silent] = json.loads(done.stdout), episodes_of(tmp_path / "run")
    assert (printed["failure"], printed["unjudged"], printed["usage"]["calls"]) == (1, 1, 6)
    assert (tried.format_errors, len(tried.turns), silent.verdict.reward) == (1, 3, None)
    last = max(server.requests, key=lambda body: len(body["messages"]))
    assert last["messages"][2]["content"] == "Er." and last["temperature"] == 0
    assert 'not valid: "it has no action' in prompt_of(last) and 'failed: "there is no page' in prompt_of(last)


@pytest.mark.long
def test_a_dead_server_stops_the_run_and_it_goes_on_later(tasks, tmp_path):
    command = "eval", tasks, "--model", "scripted", "--text", "-o", tmp_path / "run", "--base-url"
    with ScriptedModel(reader) as dead:
        pass
    stopped = invoke(*command, dead.url, "--envs", 1)
    assert stopped.exit_code == 1 and "after 0 of 2 episodes. Cannot reach the model server" in stopped.stdout
    with ScriptedModel(reader) as server:
        done = invoke(*command, server.url)
        assert "was begun with --window 4" in refusal(2, *command, server.url, "--window", 1)
        assert "was begun without --no-step-budget" in refusal(2, *command, server.url, "--no-step-budget")
    assert "100.0%" in done.stdout and "The model: 4 calls" in done.stdout
    assert not any(map(images_of, server.requests))


def test_openais_calls_are_answered_by_id_and_its_message_is_the_answer(tasks, tmp_path):
    thought = {"type": "reasoning", "id": "r1", "summary": [{"type": "summary_text", "text": "Look first."}]}
    outputs = [
        [thought, *call({"type": "screenshot"})],
        call({"type": "move", "x": 5000, "y": 1}, call_id="c2"),
        call({"type": "move", "x": 9, "y": 90}, {"type": "click", "button": "left", "x": 20, "y": 16}, call_id="c3"),
        [{"type": "message", "content": [{"type": "output_text", "text": "$12.50"}]}],
    ]
    with ScriptedModel(in_turn(*outputs)) as server:
        weblica.evaluate(
            weblica.load_tasks(tasks)[1:], ModelAgent(server.model(), "openai", window=2), tmp_path / "run"
        )
    [episode] = episodes_of(tmp_path / "run")
    assert episode.verdict.outcome == "success" and [len(turn.actions) for turn in episode.turns] == [1, 0, 2, 1]
    assert (episode.turns[0].reasoning, episode.screens[-1].title) == ("Look first.", "Sencha")
    third, last = (body["input"] for body in server.requests[2:])
    assert third[1:3] == outputs[0] and third[3]["output"]["image_url"].startswith("data:image/png")
    assert [item.get("call_id", "user") for item in last] == ["user", "c2", "c2", "user", "c3", "c3", "user"]
    assert "Step 4 of 70." in str(last[-1])
    assert "outside the 1280x720" in str(last[3]) and server.requests[0]["tools"] == [{"type": "computer"}]


def test_a_served_model_is_told_its_step_budget_unless_it_was_trained_without():
    view = replace(after([BACK] * 2, Prompting()), steps_left=1)
    with ScriptedModel(lambda _: BACK) as server:
        acted(server, view)
        acted(server, view, step_budget=False)
    told, untold = server.requests
    assert "Step limit: 3." in prompt_of(told)
    assert re.findall(r"Step (\d) of (\d)\.", prompt_of(told)) == [("1", "3"), ("2", "3"), ("3", "3")]
    assert untold["messages"] == Prompting().messages(view)
    assert "\nStep 3. Page" in prompt_of(untold) and "limit" not in prompt_of(untold)


def test_a_run_from_before_the_step_budget_has_the_settings_to_go_on():
    model = weblica.Model("m", "http://localhost:1/v1", cache=False)
    stored = {"name": "m", "dialect": "weblica", "text": False, "window": 4, "memory": True}
    assert ModelAgent(model).settings == stored | {"temperature": None, "max_tokens": 3072}
    assert ModelAgent(model, step_budget=False).settings != ModelAgent(model).settings


def test_a_safety_check_is_neither_acknowledged_nor_asked_again():
    checked = call({"type": "wait"}, pending_safety_checks=[{"id": "s1", "code": "malicious_instructions"}])
    with ScriptedModel(lambda body: checked) as server, pytest.raises(CallFailed, match="malicious_instructions"):
        acted(server, dialect="openai")
    assert len(server.requests) == 1


def test_flags_that_cannot_work_say_what_would(tasks, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL"):
        monkeypatch.delenv(name, raising=False)
    assert "--policy" in refusal(2, "eval", tasks)
    assert "either" in refusal(2, "eval", tasks, "--policy", "idle", "--model", "m")
    assert "vllm serve Qwen/Qwen3-VL-2B" in refusal(2, "record", "--tasks", tasks, "--model", "Qwen/Qwen3-VL-2B")
    assert "screenshots" in refusal(2, "eval", tasks, "--base-url", "localhost:1", "--dialect", "openai", "--text")


@pytest.mark.long
def test_a_real_server_plays_by_text_and_its_refusal_of_images_has_a_hint(llama, tasks, tmp_path):
    flags = "--text", "--no-memory", "--limit", 1, "--max-steps", 2, "--max-tokens", 12, "--temperature", 0
    done = invoke("eval", tasks, "--base-url", llama.url, *flags, "-o", tmp_path / "run", "--json")
    printed, [episode] = json.loads(done.stdout), episodes_of(tmp_path / "run")
    assert (done.exit_code, printed["success"] + printed["failure"]) == (0, 1)
    assert all(turn.reply and turn.tokens_in > 300 for turn in episode.turns)
    assert printed["usage"]["tokens_out"] == sum(turn.tokens_out for turn in episode.turns)
    with pytest.raises(ModelUnusable, match="add --text"):
        acted(llama)


def test_a_task_without_checks_is_judged_by_the_model_itself_or_by_another(tasks, tmp_path):
    unchecked = [task.model_copy(update={"checks": ()}) for task in weblica.load_tasks(tasks)[1:]]
    weblica.save_tasks(file := tmp_path / "unchecked.jsonl", unchecked)
    with (
        ScriptedModel(lambda body: judging()(body) if "response_format" in body else reader(body)) as server,
        ScriptedModel(judging(supported=False)) as strict,
    ):
        command = "eval", file, "--base-url", server.url, "--text", "--no-cache", "--rate", 5
        alone = invoke(*command, "-o", tmp_path / "a").stdout
        assert "100.0%" in alone and "judged its own episodes" in alone
        assert f"The model: {len(server.requests)} calls" in alone and not any(map(images_of, server.requests))
        beside = json.loads(invoke(*command, "--judge-base-url", strict.url, "-o", tmp_path / "b", "--json").stdout)
    assert (beside["failure"], beside["usage"]["calls"]) == (1, 2)
    assert "The commonest failure (1): The screens do not support the answer." in beside["notes"]
    assert beside["judge_usage"]["calls"] == len(strict.requests)
