"""An OpenAI-compatible server on loopback, whose replies a test writes.

with ScriptedModel(lambda body: "Yes" if "pear" in prompt_of(body) else Status(500)) as server:
    async with server.model() as model: ...      # or: --base-url server.url
"""

import asyncio
import inspect
import itertools
import json
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from tests.support.origin import Origin


@dataclass
class Say:
    """A reply with more to it than text. Data that is not text is sent as JSON."""

    text: Any = ""
    finish_reason: str = "stop"
    refusal: str | None = None
    reasoning: str | None = None
    delay: float = 0
    usage: tuple[int, int] | bool = True  # counted from the lengths, given as (in, out), or left out


@dataclass
class Status:
    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    code: str | None = None


def cut(text):
    return Say(text, finish_reason="length")


def refused(why="I cannot help with that."):
    return Say(None, refusal=why)


def in_turn(*replies):
    """A script that gives these replies in order, and then the last one for ever."""
    remaining = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda body: next(remaining)


def _parts(body):
    for message in body["messages"]:
        content = message["content"]
        yield from [{"type": "text", "text": content}] if isinstance(content, str) else content


def prompt_of(body):
    """All the text of a chat request."""
    return "\n".join(part["text"] for part in _parts(body) if part["type"] == "text")


def images_of(body):
    """The data URLs of its images."""
    return [part["image_url"]["url"] for part in _parts(body) if part["type"] == "image_url"]


class ScriptedModel:
    """`script` may be async. It takes a request's body and gives text, JSON data, a `Say`, a `Status` or an aiohttp
    response; for the Responses API, the list of output items. `requests` and `headers` keep what was POSTed.
    If the script raises, leaving the `with` block raises that too.
    """

    def __init__(self, script, models=("scripted",), key=None):
        self.script, self.models, self.key = script, models, key
        self.requests, self.headers, self.most_at_once = [], [], 0
        self._at_once, self._errors = 0, []
        self._origin = Origin({"*": self._answer})
        self.url = f"{self._origin.url}/v1"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        if self._errors:
            raise self._errors[0]

    def stop(self):
        self._origin.stop()

    def model(self, **options):
        """A client with no cache and next to no back-off."""
        from weblica.llm import Model

        model = Model(self.models[0], self.url, **{"api_key": self.key, "cache": False} | options)
        model._connection.backoff = 0.001
        return model

    async def _answer(self, request):
        if self.key and request.headers.get("Authorization") != f"Bearer {self.key}":
            return _error(Status(401, f"Incorrect API key provided: {request.headers.get('Authorization')}"))
        if request.path == "/v1/models":
            return {"object": "list", "data": [{"id": name, "object": "model"} for name in self.models]}
        if request.path not in ("/v1/chat/completions", "/v1/responses"):
            return None
        body = json.loads(await request.content.read())  # `request.json` stops at 1 MB
        self.requests.append(body)
        self.headers.append(request.headers.copy())
        self._at_once += 1
        self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            return await self._reply(body)
        except Exception as error:  # noqa: BLE001 - raised again in the test
            self._errors.append(error)
            return _error(Status(400, f"the script raised {error!r}"))
        finally:
            self._at_once -= 1

    async def _reply(self, body):
        said = self.script(body)
        said = await said if inspect.isawaitable(said) else said
        if isinstance(said, Status):
            return _error(said)
        if isinstance(said, web.StreamResponse):
            return said
        said = said if isinstance(said, Say) else Say(said)
        await asyncio.sleep(said.delay)
        return _completion(body, said) if "messages" in body else _response(said)


def _error(said):
    error = {"message": said.message, "code": said.code}
    return web.json_response({"error": error}, status=said.status, headers=said.headers)


def _completion(body, said):
    text = said.text if said.text is None or isinstance(said.text, str) else json.dumps(said.text)
    message = {"role": "assistant", "content": text, "refusal": said.refusal, "reasoning_content": said.reasoning}
    answer = {"model": body["model"], "choices": [{"message": message, "finish_reason": said.finish_reason}]}
    if said.usage:
        counts = (len(prompt_of(body)) // 4 + 1, len(text or "") // 4 + 1) if said.usage is True else said.usage
        answer["usage"] = {"prompt_tokens": counts[0], "completion_tokens": counts[1]}
    return answer


def _response(said):
    answer = {
        "id": "resp_1",
        "status": "completed" if said.finish_reason == "stop" else "incomplete",
        "output": said.text,
    }
    if said.usage:
        counts = (1, 1) if said.usage is True else said.usage
        answer["usage"] = {"input_tokens": counts[0], "output_tokens": counts[1]}
    return answer
