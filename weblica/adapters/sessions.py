"""The messages of OpenEnv, and the sessions that answer them. OpenEnv itself is not imported."""

import asyncio
import base64
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from weblica.adapters.catalog import EnvCatalog
from weblica.core.actions import Action, Say
from weblica.core.errors import InputError, WeblicaError, first_problem
from weblica.core.observation import Mark, Observation
from weblica.core.progress import Progress
from weblica.core.step_info import StepInfo
from weblica.env.make import Options, make_async
from weblica.env.seeds import Seeds
from weblica.env.text.tasks import as_observation
from weblica.env.web.env import join_job
from weblica.env.web.resources import Resources

FAILED = "The environment failed. The server's log says why."

Json = dict[str, Any]


class OpenEnvMessage(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    """A message from a client."""

    type: Literal["reset", "step", "state", "close"]
    data: Json = {}


class ResetRequest(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    """The `data` of a `reset` message."""

    task: str | None = None
    seed: int | None = Field(None, ge=0, lt=2**64)
    episode_id: str | None = Field(None, max_length=255)
    marks: bool = False
    tree: bool = False


class Seen(BaseModel):
    """All that a client is told. The rest of `info` can give away an answer, or what was recorded."""

    task: str
    instruction: str | None = None
    text: str
    url: str
    title: str
    screenshot: str | None = Field(None, description="A PNG, in base 64")
    tree: str | None = None
    marks: tuple[Mark, ...] | None = None
    marked_screenshot: str | None = None
    truncated: bool = False
    success: bool | None = None
    error: str | None = None
    env_error: str | None = None
    misses: list[str] = []


class _EpisodeState(BaseModel, title="State"):  # no docstring, which would reach /schema
    episode_id: str | None = None
    step_count: int = 0
    task: str | None = None
    seed: int | None = None


def schema() -> Json:
    action = TypeAdapter[Any](Action).json_schema()
    return {"action": action, "observation": Seen.model_json_schema(), "state": _EpisodeState.model_json_schema()}


def error(code: str, message: str, **more: object) -> Json:
    return {"type": "error", "data": {"message": message, "code": code, **more}}


@dataclass
class SessionPool:
    """The sessions that hold an environment, and the count of the episodes that were begun."""

    capacity: int
    active: set["OpenEnvSession"] = field(default_factory=set)
    episodes: int = 0
    options: Options = field(default_factory=Options)
    """The server's own, for every web environment."""
    resources: Resources = field(default_factory=Resources)

    @property
    def counts(self) -> Json:
        return {"active_sessions": len(self.active), "max_sessions": self.capacity}


class OpenEnvSession:
    """One client's environment. It joins the pool at its first reset, and stays there until it is closed."""

    def __init__(self, catalog: EnvCatalog, pool: SessionPool, number: int, log: Progress) -> None:
        self._catalog = catalog
        self._pool = pool
        self._seeds = Seeds(number)
        self._log = log
        self._env: Any = None
        self._made: tuple[str, Json] | None = None
        self._state, self._running = _EpisodeState(), False

    async def respond(self, text: str | bytes) -> Json | None:
        """The response to a client's message, or None for `close`."""
        try:
            message = OpenEnvMessage.model_validate_json(text)
        except ValidationError as problem:
            kind = problem.errors()[0]["type"]
            codes = {"json_invalid": "INVALID_JSON", "literal_error": "UNKNOWN_TYPE"}
            return error(codes.get(kind, "VALIDATION_ERROR"), first_problem(problem))
        try:
            match message.type:
                case "reset":
                    return await self._reset(ResetRequest.model_validate(message.data))
                case "step":
                    return await self._step(message.data)
                case "state":
                    return {"type": "state", "data": self._state.model_dump()}
                case "close":
                    return None
        except ValidationError as problem:
            return error("VALIDATION_ERROR", first_problem(problem))
        except Exception as problem:  # noqa: BLE001 - one environment's fault must not go unanswered
            self._running = False
            return error("EXECUTION_ERROR", self._log_failure(str(problem) or repr(problem)))

    async def close(self) -> None:
        try:
            await self._close_env()
        finally:
            self._pool.active.discard(self)

    async def _reset(self, request: ResetRequest) -> Json:
        if self not in self._pool.active and len(self._pool.active) >= self._pool.capacity:
            return error("CAPACITY_REACHED", "Every session is in use. Reset again later.", **self._pool.counts)
        seed = self._seeds.draw(request.seed)
        try:
            name = self._catalog.pick(request.task, seed)
        except InputError as problem:
            return error("VALIDATION_ERROR", str(problem))
        self._pool.active.add(self)
        for_pages = {**request.model_dump(include={"marks", "tree"}), **self._pool.options}
        options = {} if self._catalog.is_text(name) else for_pages
        self._state, self._running = _EpisodeState(task=name, seed=seed), False
        if self._made != (name, options):
            await self._close_env()
            source: Any = self._catalog.sources[name]
            self._env = await asyncio.to_thread(lambda: make_async(source, **options))  # it may read a data set
            join_job(self._env, self._pool.resources)
            self._made = name, options
        observation, info = await self._env.reset(seed=seed)
        self._state.episode_id = request.episode_id or str(uuid.uuid4())
        self._instruction = info.get("instruction")
        self._running = True
        self._pool.episodes += 1
        return self._observed(observation, None, False, False, info)

    async def _step(self, data: Json) -> Json:
        if not self._running:
            return error("EXECUTION_ERROR", "No episode is running. Reset first.")
        # OpenEnv's typed actions have `metadata`, and send every field that they declare.
        fields = {name: value for name, value in data.items() if name != "metadata" and value is not None}
        action = Say.model_validate(fields).text if self._catalog.is_text(self._state.task or "") else fields
        observation, reward, terminated, truncated, info = await self._env.step(action)
        self._state.step_count += 1
        self._running = not (terminated or truncated)
        return self._observed(observation, reward, terminated, truncated, info)

    def _observed(
        self, observation: Observation | str, reward: float | None, terminated: bool, truncated: bool, info: StepInfo
    ) -> Json:
        seen = Seen(
            task=self._state.task or "",
            instruction=self._instruction,
            truncated=truncated,
            success=info.get("success"),
            error=info.get("error"),
            env_error=self._log_failure(failure) if (failure := info.get("env_error")) else None,
            misses=[f"{miss['method']} {miss['url']}" for miss in info.get("misses", ())],
            **_page(as_observation(observation, info)),
        )
        reward = None if seen.env_error else reward
        data = {"observation": seen.model_dump(), "reward": reward, "done": terminated or truncated}
        return {"type": "observation", "data": data}

    def _log_failure(self, why: str) -> str:
        """Logs the reason, and returns what the client is told instead. The reason may name a file or quote a check."""
        self._log(f"{self._state.task}: {why}")
        return FAILED

    async def _close_env(self) -> None:
        env, self._env = self._env, None
        self._made = None
        if env:
            with suppress(WeblicaError):
                await env.close()


def _page(observation: Observation) -> Json:
    pictures = {name: getattr(observation, name) for name in ("screenshot", "marked_screenshot")}
    encoded = {name: base64.b64encode(png).decode() for name, png in pictures.items() if png}
    return {name: getattr(observation, name) for name in ("url", "title", "text", "tree", "marks")} | encoded
