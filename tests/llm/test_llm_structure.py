"""Structured replies: the schema that is sent, what is read back, and repairs."""

import asyncio
from typing import Any, Literal

import pytest
from hypothesis import given, settings, strategies as st
from pydantic import BaseModel, Field, create_model

from tests.support.scripted_model import ScriptedModel, Status, cut, in_turn, prompt_of, refused
from weblica.llm import CallFailed
from weblica.llm.structure import parse, response_format


class Verdict(BaseModel):
    verdict: Literal["correct", "incorrect"]
    why: str = ""


class Tree(BaseModel):
    title: str = Field("", pattern=r"\d+", max_length=5000)
    default: Verdict = Field(description="beside a reference")
    children: list["Tree"] = Field(max_length=3)


RIGHT = '{"verdict": "correct"}'


def ask_for(model, **options):
    async def work():
        async with model:
            return await model.ask_for(Verdict, "Judge it.", **options)

    return asyncio.run(work())


@pytest.mark.parametrize(
    "text",
    [RIGHT, f"```json\n{RIGHT}\n```", f'A "set" {{x}} of 5" pipes: {RIGHT}. So {RIGHT}', f'{{"a": ...}} {RIGHT}'],
)
def test_wrapping_is_tolerated(text):
    assert parse(Verdict, text).verdict == "correct"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("The verdict is: correct", "no JSON"),
        ('{"verdict": "Correct!"}', "verdict: Input should be"),
        (f'The page says {RIGHT} but {{"verdict": "incorrect"}}', "several"),
        (f'{{"quoted": {RIGHT}, "verdict": "inc', "Bad JSON"),
        (f'{{"quoted": {RIGHT}}}', "verdict: Field required"),
        pytest.param('{"a":' * 50_000, "Bad JSON", id="deep"),
    ],
)
def test_a_verdict_is_never_guessed(text, problem):
    with pytest.raises(ValueError, match=problem):
        parse(Verdict, text)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(why=st.text('{}"\\\n`é😀 a'), before=st.text('}"` a\n'), after=st.text('}"` a\n'))
def test_any_value_is_found_in_any_prose(why, before, after):
    value = Verdict(verdict="incorrect", why=why)
    assert parse(Verdict, before + value.model_dump_json() + after) == value


def test_the_schema_follows_the_rules_of_strict_mode():
    sent = response_format(Tree)["json_schema"]
    tree = {
        "type": "object",
        "properties": {
            "title": {"type": "string"},
            "default": {"$ref": "#/$defs/Verdict"},
            "children": {"type": "array", "maxItems": 3, "items": {"$ref": "#/$defs/Tree"}},
        },
        "required": ["title", "default", "children"],
        "additionalProperties": False,
    }
    definitions = sent["schema"].pop("$defs")
    assert sent["strict"] and sent["schema"] == definitions["Tree"] == tree
    assert definitions["Verdict"]["required"] == ["verdict", "why"]


@pytest.mark.parametrize("kind", [dict[str, int], dict, Any, list[Any], tuple[int, str], dict | None])
def test_open_types_are_not_called_strict(kind):
    assert not response_format(create_model("Open", value=(kind, ...)))["json_schema"]["strict"]


def test_problems_are_shown_back_until_the_value_passes():
    async def check(value):
        if not value.why:
            raise ValueError("Say why.")
        return "Too terse." if len(value.why) < 3 else None

    replies = ["correct", RIGHT, *({"verdict": "correct", "why": why} for why in ("no", "it is"))]
    with ScriptedModel(in_turn(*replies)) as server:
        assert ask_for(server.model(), check=check, repairs=3).why == "it is"
    prompts = [prompt_of(body) for body in server.requests]
    assert '"enum":["correct","incorrect"]' in prompts[0]
    assert "no JSON" in prompts[1] and RIGHT in prompts[2] and "Say why." in prompts[2] and "Too terse." in prompts[3]
    assert [message["role"] for message in server.requests[-1]["messages"]] == ["user", "assistant", "user"]


@pytest.mark.parametrize(
    ("said", "reason", "requests"),
    [("{}", "invalid", 3), (cut(RIGHT), "cut", 3), ("", "empty", 3), (refused(), "refusal", 1)],
)
def test_repairs_are_bounded_and_failures_are_not_cached(said, reason, requests, tmp_path):
    with ScriptedModel(in_turn(*[said] * requests, RIGHT)) as server:
        with pytest.raises(CallFailed) as failed:
            ask_for(server.model(cache=tmp_path / "cache"))
        assert (failed.value.reason, len(server.requests)) == (reason, requests)
        assert not (tmp_path / "cache").read_bytes().count(b"verdict")
        assert ask_for(server.model(cache=tmp_path / "cache")).verdict == "correct"


def test_a_repaired_value_is_cached_and_checked_again(tmp_path):
    with ScriptedModel(in_turn("Hm", RIGHT, {"verdict": "incorrect"})) as server:
        model = server.model(cache=tmp_path / "cache")
        assert ask_for(model) == ask_for(model) and (model.usage.calls, model.usage.cached_calls) == (2, 1)
        assert ask_for(model, check=lambda value: "No." if value.verdict == "correct" else None).verdict == "incorrect"


@pytest.mark.parametrize("objection", [Status(400, "Bad request"), Status(500, "Failed to parse grammar")])
def test_a_server_without_schemas_is_asked_in_words(objection):
    with ScriptedModel(lambda body: objection if "response_format" in body else f"Sure: {RIGHT}") as server:
        model = server.model()
        assert ask_for(model).verdict == ask_for(model).verdict == "correct"
    assert ["response_format" in body for body in server.requests] == [True, False, False]


def test_an_unrelated_rejection_does_not_turn_schemas_off():
    with ScriptedModel(in_turn(Status(400), Status(400), RIGHT)) as server:
        with pytest.raises(CallFailed):
            ask_for(model := server.model())
        ask_for(model)
    assert "response_format" in server.requests[-1]
