"""The model flags, which server gets which key, and that no key is shown or stored."""

import asyncio
import logging
import os
import subprocess
import sys
import traceback

import click
import pytest
from click.testing import CliRunner

from tests.llm.test_llm import ask
from tests.support.scripted_model import ScriptedModel, Status, in_turn
from weblica.cli.options.model import model_options
from weblica.cli.output import reports, usage_line
from weblica.core.errors import InputError
from weblica.llm import Model, ModelUnusable, configured_model
from weblica.llm.endpoint import OPENAI_URL
from weblica.llm.model import OPENAI_MODEL

KEY = "sk-marker0123456789"
A, B = "http://127.0.0.1:8001/v1", "http://127.0.0.1:8002/v1"  # only configured, never called


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith("OPENAI_") or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)


def from_flags(flags, **variables):
    """The result of a command that takes both models, and the models."""
    made = []

    @click.command()
    @model_options()
    @model_options("judge-")
    @reports
    def command(model, judge_model):
        made.extend([model.configured(), judge_model.required()])

    return CliRunner().invoke(command, flags.split(), env=variables, catch_exceptions=False), made


@pytest.mark.parametrize(
    ("flags", "variables", "expected"),
    [
        ("", {}, [(OPENAI_MODEL, OPENAI_URL, "usual")] * 2),
        ("", {"OPENAI_BASE_URL": A, "OPENAI_MODEL": "m"}, [("m", A, "usual")] * 2),
        (f"--base-url {A} --model m --judge-model j", {}, [("m", A, "usual"), ("j", A, "usual")]),
        (f"--base-url {A} --judge-base-url {B}", {"OPENAI_MODEL": "m"}, [("m", A, "usual"), ("", B, None)]),
        (f"--base-url {A} --judge-base-url {B}", {"OPENAI_BASE_URL": B}, [("", A, None), ("", B, "usual")]),
        (f"--base-url {A} --judge-base-url {OPENAI_URL}", {}, [("", A, None), (OPENAI_MODEL, OPENAI_URL, "usual")]),
        (f"--model m --judge-base-url {B}", {}, [("m", OPENAI_URL, "usual"), ("", B, None)]),
        (f"--base-url {A} --judge-base-url {B}", {"WEBLICA_API_KEY": "own"}, [("", A, "own"), ("", B, None)]),
        (f"--base-url {A}", {"WEBLICA_API_KEY": "own"}, [("", A, "own")] * 2),
        (f"--base-url {A} --judge-base-url {B}", {"WEBLICA_JUDGE_API_KEY": "j"}, [("", A, "usual"), ("", B, "j")]),
    ],
)
def test_each_key_has_one_server(flags, variables, expected):
    _, models = from_flags(flags, OPENAI_API_KEY="usual", **variables)
    found = [(model.name, model.base_url, model._endpoint.authorization) for model in models]
    assert found == [(name, url, key and f"Bearer {key}") for name, url, key in expected]


def test_the_flags_reach_the_calls(tmp_path):
    with ScriptedModel(in_turn("Fine")) as server:
        flags = f"--base-url {server.url} --cap 0.1k --judge-cap 5usd --judge-prices 1,2 --judge-no-cache"
        _, (model, judge) = from_flags(f"{flags} --judge-concurrency 2", WEBLICA_HOME=str(tmp_path))
        assert "0 of 100 tokens" in str(ask(model))
        assert not ask(judge).cached and not ask(judge).cached
    assert (judge.name, judge.concurrency, judge.usage.cost) == ("scripted", 2, 12e-6)
    assert usage_line(judge.usage) == "The model: 2 calls, 4 tokens in, 4 out, $0.00."


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "needs a model"),
        ("--cap 1.5", "5usd"),
        ("--prices 3", "0.25,2"),
        (f"--base-url {A} --cap $5", "prices"),
        (f"--base-url ftp://{KEY}@host", "not an HTTP address"),
        ("--base-url http://host:port", "not an HTTP address"),
    ],
)
def test_bad_flags_are_refused(flags, message):
    result, _ = from_flags(flags)
    assert result.exit_code == 2 and message in result.stderr and KEY not in result.stderr


def test_a_name_is_needed_among_several_and_a_key_for_openai():
    assert configured_model() is None
    with ScriptedModel(None, models=("big", "small")) as server, pytest.raises(ModelUnusable, match="big, small"):
        ask(configured_model(base_url=server.url))
    with pytest.raises(ModelUnusable, match="Set OPENAI_API_KEY"):
        asyncio.run(configured_model("m").__aenter__())
    with pytest.raises(InputError) as refused:
        Model("m", A, api_key=f"{KEY}\nX: y")
    assert KEY not in str(refused.value)


def test_what_is_meant_for_the_default_server_reaches_no_other(monkeypatch):
    with ScriptedModel(in_turn("Fine")) as default, ScriptedModel(in_turn("Fine")) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{default.url}/chat/completions/")
        for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID"):
            monkeypatch.setenv(name, f"{KEY}\n" if name == "OPENAI_API_KEY" else KEY)
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"api-key: {KEY}")
        assert ask(Model("m", cache=False)).text == ask(Model("m", other.url, cache=False)).text == "Fine"
    assert (default.headers[0]["Authorization"], default.headers[0]["api-key"]) == (f"Bearer {KEY}", KEY)
    assert KEY not in str(other.headers[0]) and "Authorization" not in other.headers[0]


@pytest.mark.parametrize("place", ["header", "login", "query"])
@pytest.mark.parametrize(
    "said", [f"It is {KEY}", Status(401, f"Bad {KEY}, sk-mar****6789"), Status(500, KEY, {"X": KEY})]
)
def test_a_key_is_never_shown_or_stored(place, said, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.WARNING, "aiohttp")  # the server's own log
    caplog.handler.setLevel(logging.DEBUG)
    with ScriptedModel(in_turn(said)) as server:
        urls = {"login": server.url.replace("//", f"//me:{KEY}@"), "query": f"{server.url}?api_key={KEY}"}
        key = KEY if place == "header" else ""
        model = Model("m", urls.get(place, server.url), api_key=key, cache=tmp_path / "cache", retries=0)
        result = ask(model)
    shown = "".join(traceback.format_exception(result)) if isinstance(result, Exception) else repr(result)
    assert "[hidden]" in shown and "HTTP Request" in caplog.text
    assert "sk-mar" not in shown + repr(model) + caplog.text + (tmp_path / "cache").read_text("latin-1")


def test_a_stand_in_key_does_not_damage_replies():
    with ScriptedModel(in_turn('<input placeholder="Search">'), key="placeholder") as server:
        assert ask(server.model()).text == '<input placeholder="Search">'


def test_the_flags_import_nothing_heavy():
    code = "import sys, weblica.cli.options.model; sys.exit(bool({'openai', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
