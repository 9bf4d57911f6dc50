"""`Model`: chat completions and structured replies from one model, with a cache and a spending cap."""

import asyncio
import inspect
import json
import os
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, Self

from weblica.core.errors import InputError
from weblica.core.io.files import StrPath, user_folder
from weblica.core.prompts import filled
from weblica.llm.budget import Budget, Prices, Usage
from weblica.llm.cache import ReplyCache, request_key
from weblica.llm.connection import Connection
from weblica.llm.endpoint import OPENAI_URL, Endpoint, default_url, same_server
from weblica.llm.errors import CallFailed, ModelUnusable
from weblica.llm.messages import Completion, Message, assistant, followed_by, read_completion, user
from weblica.llm.statuses import RequestRejected, rejected_field, without_fields
from weblica.llm.structure import T, describe, parse, response_format

OPENAI_MODEL = "gpt-5.4-mini"
CAPPED_REPLY_TOKENS = 4096  # a cap cannot hold over a reply of any length

_NAMES_SHOWN = 10
_TRY_AGAIN = "Try again, or try another model."

Check = Callable[[T], str | None | Awaitable[str | None]]


class Model:
    """One model on an OpenAI-compatible server. Use it as an async context manager, within one event loop.

    Without a name, entering asks the server for it.
    Calls raise `ModelUnusable` when the job should stop, and `CallFailed` when only that call is lost.
    Without `api_key`, `OPENAI_API_KEY` is sent to the default server and no key to any other.
    """

    def __init__(
        self,
        name: str | None = None,
        base_url: str | None = None,
        *,
        api_key: str | None = None,
        concurrency: int = 8,
        timeout: float = 600,
        retries: int = 5,
        cache: bool | StrPath = True,
        max_tokens_total: int | None = None,
        max_cost: float | None = None,
        prices: tuple[float, float] | None = None,
        _key_variable: str = "api_key",  # what errors tell the user to set
    ) -> None:
        if concurrency < 1 or not timeout > 0 or retries < 0:
            raise InputError("A model needs a concurrency of at least 1, a time-out above 0, and 0 or more retries.")
        url = base_url or default_url()
        if api_key is None and same_server(url, default_url()):
            _key_variable = "OPENAI_API_KEY"
            api_key = os.environ.get(_key_variable)
        self._endpoint = Endpoint(url, api_key or "", _key_variable)
        self._is_openai = same_server(url, OPENAI_URL)
        self.name = name or (OPENAI_MODEL if self._is_openai else "")
        self.base_url = self._endpoint.shown  # safe to print and to store
        self.concurrency = concurrency
        self._budget = Budget(max_tokens_total, max_cost, Prices(*prices) if prices else None)
        self._connection = Connection(self._endpoint, self._budget, concurrency, timeout, retries)
        path = user_folder() / "replies.sqlite" if isinstance(cache, bool) else Path(cache)
        self._cache = ReplyCache(path) if cache else None
        self._refused: set[str] = set()  # what this server has turned out not to take

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {self.base_url!r})"

    async def __aenter__(self) -> Self:
        if self._is_openai and not self._endpoint.authorization:
            remedy = f"Set {self._endpoint.key_variable}, or give the base URL of the server that has {self.name}."
            raise ModelUnusable(f"OpenAI needs an API key. {remedy}")
        try:
            await self._resolve_name()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._connection.close()

    @property
    def usage(self) -> Usage:
        return self._budget.usage

    async def ask(
        self,
        messages: str | Sequence[Message],
        *,
        temperature: float | None = None,
        max_tokens: int | None = None,
        seed: int | None = None,
        fresh: bool = False,
        **fields: Any,
    ) -> Completion:
        """One chat completion. `fresh` bypasses the cache, as a policy must. Other `fields` are sent as they are."""
        request = await self._request(messages, temperature=temperature, max_tokens=max_tokens, seed=seed, **fields)
        if reply := await self._cached_reply(request, fresh):
            self.usage.cached_calls += 1
            return reply
        reply = await self._complete(request)
        await self._cache_reply(request, reply, fresh)
        return reply

    async def ask_for(
        self,
        schema: type[T],
        messages: str | Sequence[Message],
        *,
        repairs: int = 2,
        check: Check[T] | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        seed: int | None = None,
        fresh: bool = False,
        **fields: Any,
    ) -> T:
        """Asks for an instance of `schema`, in at most `1 + repairs` replies. The schema is added to the prompt.

        `check`, which may be async, objects to a value by returning the problem or by raising a ValueError.
        """
        request = await self._request(messages, temperature=temperature, max_tokens=max_tokens, seed=seed, **fields)
        described = json.dumps(schema.model_json_schema(), ensure_ascii=False, separators=(",", ":"))
        opening = followed_by(request["messages"], filled(__package__, "schema.txt", schema=described))
        request |= {"messages": opening, "response_format": response_format(schema)}

        if reply := await self._cached_reply(request, fresh):
            value = await _accepted(schema, reply.text, check)
            if not isinstance(value, str):
                self.usage.cached_calls += 1
                return value

        conversation = opening
        for _ in range(1 + max(repairs, 0)):
            try:
                reply = await self._complete(request | {"messages": conversation})
            except CallFailed as error:
                if error.reason not in ("cut", "empty"):
                    raise
                failed = error
                conversation = followed_by(opening, filled(__package__, "shorter.txt"))
                continue
            value = await _accepted(schema, reply.text, check)
            if not isinstance(value, str):
                await self._cache_reply(request, reply, fresh)
                return value
            problem = " ".join(value.split())[:300].rstrip(".")
            message = f"The model gave no valid {schema.__name__} ({problem}). Try a stronger model."
            failed = CallFailed(message, "invalid", reply.text)
            conversation = [*opening, assistant(reply.text), user(filled(__package__, "repair.txt", problem=value))]
        raise failed

    async def _resolve_name(self) -> str:
        """The model's name. If none was given, it is that of the only model which the server lists."""
        if self.name:
            return self.name
        try:
            listed = (await self._connection.request("/models")).data.get("data")
        except CallFailed as error:
            raise ModelUnusable(str(error)) from None
        entries = listed if isinstance(listed, list) else []
        names = sorted(str(entry["id"]) for entry in entries if isinstance(entry, dict) and entry.get("id"))
        if len(names) != 1:
            shown = names if len(names) <= _NAMES_SHOWN else [*names[:_NAMES_SHOWN], "..."]
            some = f" ({', '.join(shown)})" if names else ""
            raise ModelUnusable(f"The server at {self.base_url} lists {len(names)} models{some}. Name the one to use.")
        self.name = names[0]
        return self.name

    async def _request(self, messages: str | Sequence[Message], **fields: Any) -> dict[str, Any]:
        given = {name: value for name, value in fields.items() if value is not None}
        conversation = [user(messages)] if isinstance(messages, str) else list(messages)
        return {"model": await self._resolve_name(), "messages": conversation, **given}

    async def _complete(self, request: dict[str, Any]) -> Completion:
        """Gives up, one by one, the fields that the server objects to, and remembers that if it helped."""
        if self._budget.is_capped:
            request = {"max_tokens": CAPPED_REPLY_TOKENS} | request
        refused = set(self._refused)
        while True:
            body = without_fields(request, refused)
            try:
                response = await self._connection.request("/chat/completions", body, request.get("max_tokens", 0))
            except RequestRejected as error:
                if not (culprit := rejected_field(body, error.text)):
                    raise CallFailed(str(error), "rejected") from None
                refused.add(culprit)
            else:
                self._refused |= refused
                return read_completion(*response)

    async def _cached_reply(self, request: dict[str, Any], fresh: bool) -> Completion | None:
        if fresh or not self._cache:
            return None
        return await asyncio.to_thread(self._cache.get, request_key(self._endpoint.url, request))

    async def _cache_reply(self, request: dict[str, Any], reply: Completion, fresh: bool) -> None:
        if self._cache and not fresh:
            await asyncio.to_thread(self._cache.put, request_key(self._endpoint.url, request), reply)


async def respond(model: Model, input: str | list[Any], **fields: Any) -> dict[str, Any]:
    """One call to the Responses API, as its JSON. It is never cached. As a method, it would be public interface."""
    if model._budget.is_capped and not fields.get("max_output_tokens"):
        fields["max_output_tokens"] = CAPPED_REPLY_TOKENS
    body = {"model": await model._resolve_name(), "input": input, **fields}
    response = (await model._connection.request("/responses", body, body.get("max_output_tokens") or 0)).data
    if response.get("status") == "incomplete":
        if "content_filter" in str(response.get("incomplete_details")):
            raise CallFailed(f"The model's reply was stopped by a content filter. {_TRY_AGAIN}", "refusal")
        raise CallFailed(f"The model's reply was cut off. {_TRY_AGAIN}", "cut")
    if not isinstance(response.get("output"), list) or not response["output"]:
        raise CallFailed(f"The model's reply was empty. {_TRY_AGAIN}", "empty")
    return response


async def _accepted(schema: type[T], text: str, check: Check[T] | None) -> T | str:
    """The value that `text` holds, or as a string what is wrong with it."""
    try:
        value = parse(schema, text)
        problem = check(value) if check else None
        problem = await problem if inspect.isawaitable(problem) else problem
    except ValueError as error:
        return describe(error)
    return str(problem) if problem else value
