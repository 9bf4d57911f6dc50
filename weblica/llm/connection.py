"""HTTP requests to a model server, with a limit on concurrency, retries, a shared pause, and token accounting."""

import asyncio
import json
import os
import random
import time
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

from weblica.llm.budget import Budget, estimate_tokens
from weblica.llm.endpoint import Endpoint, default_url, same_server
from weblica.llm.errors import CallFailed, CannotSee, ModelUnusable
from weblica.llm.statuses import TransientError, error_for_status

if TYPE_CHECKING:
    import openai  # it takes a second to load, so a job without a model never does

_CONNECT_SECONDS = 4
_LONGEST_WAIT = 120
_LONGEST_BACKOFF = 30
_FAILURES_IN_A_ROW = 20


class ServerResponse(NamedTuple):
    """A response's JSON, and the tokens that were charged for it."""

    data: dict[str, Any]
    tokens_in: int
    tokens_out: int


class _Unreachable(TransientError):
    """No server that speaks the protocol answers at the address."""


class Connection:
    """The client for one server. Once it finds the server unusable, every later request fails at once."""

    backoff = 0.5
    """Seconds before the first retry."""

    def __init__(self, endpoint: Endpoint, budget: Budget, concurrency: int, timeout: float, retries: int) -> None:
        self._endpoint = endpoint
        self._budget = budget
        self._timeout = timeout
        self._retries = retries
        self._slots = asyncio.Semaphore(concurrency)
        self._client: openai.AsyncOpenAI | None = None
        self._paused_until = 0.0
        self._has_answered = False
        self._failures_in_a_row = 0
        self._unusable: str | None = None

    async def close(self) -> None:
        if client := self._client:
            self._client = None
            await client.close()
            self._endpoint.guard_logs(False)

    async def request(self, path: str, body: dict[str, Any] | None = None, most_out: int = 0) -> ServerResponse:
        """POSTs `body`, whose reply has at most `most_out` tokens. Without a body it is a GET, which is free."""
        async with self._slots:
            try:
                response = await self._with_retries(path, body, most_out)
            except TransientError as error:
                self._failures_in_a_row += 1
                if isinstance(error, _Unreachable):
                    self._unusable = str(error)
                elif (error.wait or 0) > _LONGEST_WAIT:
                    self._unusable = f"{error} It asks for a wait of {error.wait:,.0f} seconds."
                elif self._failures_in_a_row >= _FAILURES_IN_A_ROW:
                    self._unusable = f"{self._failures_in_a_row} calls in a row failed. {error}"
                else:
                    raise CallFailed(str(error), error.reason) from None
                raise ModelUnusable(self._unusable) from None
        self._failures_in_a_row = 0
        return response

    async def _with_retries(self, path: str, body: dict[str, Any] | None, most_out: int) -> ServerResponse:
        attempt = timeouts = 0
        while True:
            try:
                return await self._attempt(path, body, most_out)
            except TransientError as error:
                if (error.wait or 0) > _LONGEST_WAIT:
                    raise
                timeouts += error.reason == "timeout"
                # A server that has answered may be restarting. One that never has is a wrong address.
                never_there = isinstance(error, _Unreachable) and not self._has_answered and attempt > 0
                backoff = min(self.backoff * 2**attempt, _LONGEST_BACKOFF) * random.uniform(0.75, 1.25)
                wait = backoff if error.wait is None else error.wait
                if error.reason == "busy" or error.wait is not None:
                    self._paused_until = max(self._paused_until, time.monotonic() + wait)
                if attempt >= self._retries or timeouts > 1 or never_there:
                    raise
            attempt += 1
            await asyncio.sleep(wait)

    async def _attempt(self, path: str, body: dict[str, Any] | None, most_out: int) -> ServerResponse:
        guess_in = estimate_tokens(body)
        async with self._budget.reserving(guess_in, most_out) if body else nullcontext():
            while not self._unusable and (pause := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            if self._unusable:
                raise ModelUnusable(self._unusable)
            try:
                data = await self._send(path, body)
            except CannotSee:
                raise
            except ModelUnusable as error:
                self._unusable = str(error)
                raise
            except TransientError as error:
                if error.reason == "timeout" and body:  # the server may have done the work, and will bill it
                    self._budget.charge(guess_in, most_out if self._budget.is_capped else 0, estimated=True)
                raise
            if not body:
                return ServerResponse(data, 0, 0)
            counted_in = _count(data, "prompt_tokens", "input_tokens")
            counted_out = _count(data, "completion_tokens", "output_tokens")
            guess_out = estimate_tokens(data.get("choices") or data.get("output"))
            response = ServerResponse(
                data, counted_in or guess_in, counted_out or min(guess_out, most_out or guess_out)
            )
            self._budget.charge(response.tokens_in, response.tokens_out, estimated=not (counted_in and counted_out))
            return response

    async def _send(self, path: str, body: dict[str, Any] | None) -> dict[str, Any]:
        import openai

        client = self._open()
        server = f"the model server at {self._endpoint.shown}"
        options: openai.RequestOptions = {"headers": self._headers()}
        try:
            async with asyncio.timeout(self._timeout):
                if body is None:
                    text = await client.get(path, cast_to=str, options=options)
                else:
                    text = await client.post(path, cast_to=str, body=body, options=options)
        except openai.APIStatusError as error:
            self._has_answered = True
            raise error_for_status(error.status_code, error.body, error.response.headers, self._endpoint) from None
        except TimeoutError:
            message = f"The call to {server} timed out after {self._timeout:g} seconds."
            raise TransientError(f"{message} Lower the concurrency, or allow more time.", "timeout") from None
        except openai.APIConnectionError as error:
            kind = type(error.__cause__).__name__
            cause = self._endpoint.hide(str(error.__cause__)).rstrip(".") or kind
            if self._has_answered and not kind.startswith("Connect"):
                raise TransientError(
                    f"The connection to {server} broke ({cause}). Check the server, or try later."
                ) from None
            raise _Unreachable(f"Cannot reach {server} ({cause}). Start it, or check the base URL.") from None
        return self.read(text)

    def read(self, text: str) -> dict[str, Any]:
        """Parses the body of a response whose status is good."""
        try:
            data = json.loads(self._endpoint.hide_in_reply(text))
        except (ValueError, RecursionError):
            data = None
        if not isinstance(data, dict):
            message = f"The model server at {self._endpoint.shown} did not answer with a JSON object."
            # A body that starts like JSON was cut on its way.
            if self._has_answered or text.lstrip().startswith("{"):
                raise TransientError(f"{message} Check the server, or try later.")
            raise _Unreachable(f"{message} Check the base URL, which usually ends in /v1.")
        self._has_answered = True
        if error := data.get("error"):  # gateways report their upstream's failure under status 200
            code = error.get("code") if isinstance(error, dict) else None
            raise error_for_status(
                code if isinstance(code, int) and 400 <= code < 600 else 502, error, {}, self._endpoint
            )
        return data

    def _open(self) -> "openai.AsyncOpenAI":
        import openai

        if self._client is None:
            self._endpoint.guard_logs(True)
            self._client = openai.AsyncOpenAI(
                api_key="unused",  # keeps it from reading the variable; `_headers` decides what is sent
                base_url=self._endpoint.url,
                default_query=self._endpoint.query,
                max_retries=0,
                timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
                http_client=openai.DefaultAsyncHttpxClient(
                    follow_redirects=False, trust_env=not self._endpoint.is_local
                ),
            )
        return self._client

    def _headers(self) -> "dict[str, str | openai.Omit]":
        """Sets the key. The headers that `openai` takes from its variables go to the default server alone."""
        import openai

        withheld = []
        if not same_server(self._endpoint.url, default_url()):
            custom = [
                line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
            ]
            withheld = ["OpenAI-Organization", "OpenAI-Project", *filter(None, custom)]
        return {
            **dict.fromkeys(withheld, openai.Omit()),
            "Authorization": self._endpoint.authorization or openai.Omit(),
        }


def _count(data: dict[str, Any], *names: str) -> int:
    """The first believable count under one of these names in the response's `usage`, or else 0."""
    usage = data.get("usage")
    counts = [usage.get(name) for name in names] if isinstance(usage, dict) else []
    return next((count for count in counts if isinstance(count, int) and 0 < count < 1 << 40), 0)
