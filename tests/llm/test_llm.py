"""Calls, failures, retries and the cap, against a scripted server."""

import asyncio
import itertools
import socket
import time
from datetime import UTC, datetime

import pytest
from aiohttp import web

from tests.support.scripted_model import Say, ScriptedModel, Status, cut, images_of, in_turn, prompt_of, refused
from weblica.core.errors import InputError
from weblica.http.retry_after import retry_after
from weblica.llm import CallFailed, CapReached, Model, ModelUnusable, Usage, system, user
from weblica.llm.model import respond


def ask_all(model, prompts, **options):
    """Each call's reply or error, with all of them started at once."""

    async def work():
        async with model:
            return await asyncio.gather(*(model.ask(each, **options) for each in prompts), return_exceptions=True)

    return asyncio.run(work())


def ask(model, prompt="Hello", **options):
    return ask_all(model, [prompt], **options)[0]


def test_text_and_images_are_sent_and_the_reply_is_counted():
    with ScriptedModel(in_turn(Say("A pear.", reasoning="Round.", usage=(2000, 500)))) as server:
        model = server.model(prices=(1, 4))
        reply = ask(model, [system("Look."), user("Half: \ud83d", b"\x89PNG..")], temperature=0, seed=7)
    [body] = server.requests
    assert (prompt_of(body), images_of(body)) == ("Look.\nHalf: ?", ["data:image/png;base64,iVBORy4u"])
    assert (body["temperature"], body["seed"], "max_tokens" in body) == (0, 7, False)
    assert (reply.text, reply.reasoning, reply.tokens_in, reply.tokens_out) == ("A pear.", "Round.", 2000, 500)
    assert model.usage == Usage(calls=1, tokens_in=2000, tokens_out=500, cost=0.004)
    with pytest.raises(InputError, match="PNG"):
        user(b"<html>")


@pytest.mark.parametrize(
    ("written", "text", "reasoning"),
    [
        ("<think>Hm.</think>Yes", "Yes", "Hm."),
        ("Hm.\n</think>\n\nYes", "Yes", "Hm."),
        ('{"page": "</think> Yes"}', '{"page": "</think> Yes"}', ""),
    ],
)
def test_reasoning_is_kept_apart(written, text, reasoning):
    with ScriptedModel(in_turn(written)) as server:
        reply = ask(server.model())
    assert (reply.text, reply.reasoning) == (text, reasoning)


def test_no_more_calls_run_at_once_than_allowed():
    full = asyncio.Event()

    async def script(body):
        if len(server.requests) == 3:
            full.set()
        await full.wait()
        return Say(prompt_of(body), delay=0.01)

    with ScriptedModel(script) as server:
        replies = ask_all(server.model(concurrency=3), "abcdefghij")
    assert ("".join(reply.text for reply in replies), server.most_at_once) == ("abcdefghij", 3)


@pytest.mark.parametrize(
    ("said", "reason", "requests"),
    [
        (Status(429), "busy", 3),
        (Status(500), "server", 3),
        (cut("Half"), "cut", 1),
        ("  ", "empty", 1),
        ("<think>never closed", "empty", 1),
        (refused(), "refusal", 1),
        (Say("So", finish_reason="content_filter"), "refusal", 1),
        (Status(400, "'max_tokens' is too large. This model's maximum context length is 8192"), "too_long", 1),
        (Status(413), "too_long", 1),
        (Status(429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 31538."), "too_long", 1),
        (Status(400, "roles must alternate"), "rejected", 1),
    ],
)
def test_a_failed_call_leaves_the_model_usable(said, reason, requests):
    with ScriptedModel(lambda body: said if prompt_of(body) == "a" else "Fine") as server:
        failed, after = ask_all(server.model(retries=2, concurrency=1), "ab")
    assert (type(failed), failed.reason, len(server.requests) - 1, after.text) == (CallFailed, reason, requests, "Fine")


@pytest.mark.parametrize("body", ['{"choices": [{"mess', '{"error": {"code": 502}}', '{"choices": 3, "usage": []}'])
def test_a_broken_answer_is_a_failed_call(body):
    with ScriptedModel(lambda _: web.Response(text=body)) as server:
        assert type(ask(server.model())) is CallFailed


def test_a_time_out_is_tried_twice_and_charged():
    with ScriptedModel(in_turn(Say("Late", delay=600))) as server:
        failed = ask(model := server.model(timeout=0.1, max_tokens_total=1000), max_tokens=100)
    assert (failed.reason, model.usage.estimated_calls, model.usage.tokens_out) == ("timeout", 2, 200)


@pytest.mark.parametrize(
    ("said", "remedy"),
    [
        (Status(401), "No API key was sent"),
        (Status(404, "The model `scripted` does not exist"), "model's name"),
        (Status(400, "Invalid model: scripted"), "model's name"),
        (Status(404, "Not Found"), "ends in /v1"),
        (Status(308, headers={"Location": "/elsewhere"}), "base URL"),
        (Status(429, "You exceeded your current quota", code="insufficient_quota"), "add credit"),
        (Status(429, headers={"Retry-After": "3600"}), "3,600 seconds"),
    ],
)
def test_a_lasting_failure_stops_every_call(said, remedy):
    with ScriptedModel(in_turn(said)) as server:
        errors = ask_all(server.model(concurrency=1), "abc")
    assert all(isinstance(error, ModelUnusable) and remedy in str(error) for error in errors), errors
    assert len(server.requests) == 1


def test_a_server_that_only_ever_fails_stops_the_job():
    with ScriptedModel(in_turn(Status(502))) as server:
        errors = ask_all(server.model(concurrency=1, retries=0), "a" * 25)
    assert [type(error) for error in errors] == [CallFailed] * 19 + [ModelUnusable] * 6


def test_a_dead_endpoint_or_a_web_site_is_not_waited_for(serve):
    site = serve({"*": "<h1>Welcome</h1>"})
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for url in (f"127.0.0.1:{deaf.getsockname()[1]}/v1", site.url):
            error = ask(Model("any", url, cache=False))
            assert isinstance(error, ModelUnusable) and "base URL" in str(error) and url in str(error)
    assert len(site.requests) == 2


def test_a_server_that_dies_stops_the_job():
    async def work(server):
        async with server.model() as model:
            await model.ask("a")
            server.stop()
            with pytest.raises(ModelUnusable, match="Cannot reach"):
                await model.ask("b")

    with ScriptedModel(in_turn("Fine")) as server:
        asyncio.run(work(server))


def test_retry_after_holds_back_other_calls_too():
    arrivals = []

    def script(body):
        arrivals.append(time.monotonic())
        return Status(429, headers={"Retry-After-Ms": "200"}) if len(arrivals) == 1 else "Fine"

    with ScriptedModel(script) as server:
        failed, other = ask_all(server.model(concurrency=1, retries=0), "ab")
    assert (failed.reason, other.text) == ("busy", "Fine")
    assert arrivals[1] - arrivals[0] >= 0.2  # a lower bound, which load cannot break


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "Thu, 01 Jan 2026 00:01:00 GMT"}, 60),
        ({"retry-after": "Wed, 31 Dec 2025 00:00:00 GMT"}, 0),
        ({"retry-after": "nan"}, None),
        ({}, None),
    ],
)
def test_retry_after_in_each_form(headers, seconds):
    assert retry_after(headers, datetime(2026, 1, 1, tzinfo=UTC)) == seconds


def test_refused_fields_are_given_up_once():
    def script(body):
        if "max_tokens" in body:
            return Status(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if body.get("max_completion_tokens", 0) > 1000:
            return Status(400, "max_completion_tokens is too large. This model supports at most 1000.")
        return Status(400, "Unsupported value: 'temperature'") if "temperature" in body else "Fine"

    with ScriptedModel(script) as server:
        replies = ask_all(model := server.model(), "abc", max_tokens=50, temperature=0)
        server.requests.clear()
        replies += [ask(model, max_tokens=50, temperature=0), ask(model, max_tokens=5000)]
    assert [reply.text for reply in replies] == ["Fine"] * 5
    assert [body.get("max_completion_tokens") for body in server.requests] == [50, 5000, None]


def test_a_limit_above_vllm_s_whole_context_is_left_out():
    def script(body):
        field = next((field for field in ("max_completion_tokens", "max_tokens") if field in body), None)
        return Status(400, f"{field}=9000 cannot be greater than max_model_len=8192.") if field else "Fine"

    with ScriptedModel(script) as server:
        assert ask(server.model(), max_tokens=9000).text == "Fine" and len(server.requests) == 2


@pytest.mark.parametrize("usage", [(5, 100), False])
@pytest.mark.parametrize("cap", [{"max_tokens_total": 1000}, {"max_cost": 0.002, "prices": (2, 2)}])
def test_the_cap_holds_under_concurrency_and_without_counts(cap, usage):
    with ScriptedModel(in_turn(Say("word " * 80, usage=usage, delay=0.005))) as server:
        results = ask_all(model := server.model(concurrency=30, **cap), "a" * 30, max_tokens=100)
    stopped = [result for result in results if isinstance(result, CapReached)]
    assert 850 < model.usage.tokens <= 1000 and "Raise the cap" in str(stopped[0])
    assert model.usage.calls == len(server.requests) == 30 - len(stopped)
    assert model.usage.estimated_calls == (0 if usage else model.usage.calls)


def test_calls_wait_for_room_under_the_cap_and_are_given_a_length():
    with ScriptedModel(in_turn("Fine")) as server:
        replies = ask_all(server.model(max_tokens_total=5000), "abcd")
    assert [reply.text for reply in replies] == ["Fine"] * 4
    assert (server.most_at_once, server.requests[0]["max_tokens"]) == (1, 4096)


def test_the_responses_api_shares_retries_and_accounts():
    call = {"type": "computer_call", "call_id": "c1", "action": {"type": "click", "x": 1, "y": 2}}

    async def work(model):
        async with model:
            assert (await respond(model, "Click.", tools=[{"type": "computer"}]))["output"] == [call]
            for reason in ("cut", "empty"):
                with pytest.raises(CallFailed) as failed:
                    await respond(model, "Click.")
                assert failed.value.reason == reason

    with ScriptedModel(in_turn(Status(503), Say([call], usage=(30, 4)), cut([call]), [])) as server:
        asyncio.run(work(model := server.model()))
    assert server.requests[1] == {"model": "scripted", "input": "Click.", "tools": [{"type": "computer"}]}
    assert (model.usage.calls, model.usage.tokens_in) == (3, 32)


def test_a_cancelled_call_frees_its_slot_and_its_share_of_the_cap():
    numbers = itertools.count()

    async def work(server):
        async with server.model(concurrency=1, max_tokens_total=5000) as model:
            slow = asyncio.create_task(model.ask("a"))
            while not server.requests:
                await asyncio.sleep(0.005)
            slow.cancel()
            return await model.ask("b")

    with ScriptedModel(lambda _: Say("Fine", delay=0 if next(numbers) else 600)) as server:
        assert asyncio.run(work(server)).text == "Fine"
