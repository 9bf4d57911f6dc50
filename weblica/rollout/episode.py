"""One episode: a policy on a task, from reset to its end."""

import asyncio
import hashlib
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Protocol

from weblica.agent.baselines import policy_for
from weblica.agent.policy import Decision, Past, Policy, View
from weblica.core.actions import Action
from weblica.core.episode import Ending, Episode, Screen, Turn, Verdict, observation_hash
from weblica.core.errors import EnvError
from weblica.core.observation import Observation
from weblica.core.password_entry import Typing
from weblica.core.step_info import StepInfo, Transition
from weblica.core.task import Task
from weblica.env.make import Options, make_async
from weblica.env.web.blocked import BlockedAtStart
from weblica.env.web.env import AsyncWebEnv, signs_in, take_typing
from weblica.judge import Blocklist
from weblica.llm import CallFailed

MISSES_KEPT = 3
NO_LIMIT = 10**9
"""For the environment, which counts actions. Here it is turns that count."""

_NO_JUDGE = (
    "The task has no checks, and there was no judge. "
    "Give --judge-model and --judge-base-url, or run `weblica judge` on the run."
)


class Env(Protocol):
    """What an episode needs of an environment, wherever that lives."""

    @property
    def digest(self) -> str | None: ...

    async def reset(self, *, seed: int | None = None) -> tuple[Observation, StepInfo]: ...

    async def step(self, action: Action) -> Transition: ...


@dataclass(frozen=True)
class Job:
    """One episode to play. `seed` is the environment's. The policy's follows from it, the task's id and `attempt`."""

    task: Task
    max_steps: int
    _: KW_ONLY
    benchmark: str = ""
    attempt: int = 0
    seed: int = 0
    options: Options = field(default_factory=Options)

    @property
    def key(self) -> tuple[str, str, int]:
        return self.benchmark, self.task.id, self.attempt

    @property
    def policy_seed(self) -> int:
        return int.from_bytes(hashlib.sha256(repr((self.seed, self.task.id, self.attempt)).encode()).digest()[:4]) >> 1


@dataclass(frozen=True)
class Played:
    task: Task
    episode: Episode
    seen: list[Observation]
    """One for each of the episode's screens."""
    decisions: tuple[Decision, ...] = ()
    """One for each turn, as the policy gave it."""
    typing: tuple[tuple[Typing, ...], ...] = field(default=(), repr=False)
    """For each screen, one for each action that led to it."""


@dataclass
class TurnResult:
    """What came of a decision's actions, which end at the first that fails."""

    observation: Observation
    actions: list[Action] = field(default_factory=list)
    infos: list[StepInfo] = field(default_factory=list)
    reward: float = 0.0
    truncated: bool = False

    @property
    def last_info(self) -> StepInfo:
        return self.infos[-1] if self.infos else {}

    @property
    def stopped(self) -> bool:
        return any("answer" in info for info in self.infos)


def env_options(job: Job, policy: Policy) -> Options:
    return job.options | Options(marks=policy.marks, tree=policy.tree, max_steps=NO_LIMIT)


async def play(job: Job, policy: Policy) -> Played:
    """Its verdict is that of the task's checks. Without checks it is "unjudged", for a judge to replace."""
    async with make_async(job.task, **env_options(job, policy)) as env:
        return await play_in(env, job, policy)


async def play_in(env: Env, job: Job, policy: Policy) -> Played:
    log, policy = _EpisodeLog(job, env), policy_for(policy, job.task)
    try:
        observation, info = await env.reset(seed=job.seed)
    except EnvError as error:
        if blocked := isinstance(error, BlockedAtStart):
            await asyncio.to_thread(Blocklist().add, job.task.url or "")
        return log.end("crash", Verdict(outcome="env_error", reason=str(error), blocked=blocked))
    log.begin(observation, with_typing(env, info))
    for steps_left in range(job.max_steps, 0, -1):
        try:
            view = View(job.task.instruction, log.seen[-1], tuple(log.history), steps_left, job.policy_seed)
            decision = await policy.act(view)
        except CallFailed as error:
            return log.end("no_reply", Verdict(outcome="unjudged", reason=str(error)))
        log.add(decision, result := await take_actions(env, decision.actions, log.seen[-1]))
        if crash := result.last_info.get("env_error"):
            return log.end("crash", Verdict(outcome="env_error", reason=crash))
        if result.stopped:
            verdict = _by_checks(job.task, result.last_info.get("success"), result.last_info.get("reason"))
            return log.end("stopped", verdict, result.last_info.get("answer"))
        if result.truncated:
            return log.end("step_limit", _by_checks(job.task, False, result.last_info.get("reason")))
    return log.end("step_limit", _by_checks(job.task, False))


async def take_actions(env: Env, actions: tuple[Action, ...], seen: Observation) -> TurnResult:
    result = TurnResult(seen)
    for action in actions:
        result.observation, reward, terminated, result.truncated, info = await env.step(action)
        result.reward += reward
        result.actions.append(action)
        result.infos.append(with_typing(env, info))
        if terminated or result.truncated or info["error"]:
            break
    return result


def with_typing(env: object, info: StepInfo) -> StepInfo:
    """Adds what went into password fields, which no public `info` has. A worker has done so for its environments."""
    if not isinstance(env, AsyncWebEnv):
        return info
    typing = take_typing(env)
    entries = tuple(replace(entry, signs_in=signs_in(env, entry.password)) for entry in typing.entries)
    return info | {"typing": replace(typing, entries=entries)}


def _by_checks(task: Task, success: bool | None, reason: str | None = None) -> Verdict:
    if not task.is_checked:
        return Verdict(outcome="unjudged", reason=_NO_JUDGE)
    return Verdict(outcome="success" if success else "failure", by="checks", reason=str(reason or ""))


class _EpisodeLog:
    def __init__(self, job: Job, env: Env) -> None:
        self._job, self._env = job, env
        self._start: Screen | None = None
        self._turns: list[Turn] = []
        self._typing: list[tuple[Typing, ...]] = []
        self._left = self._write_missed = self._write_refused = False
        self._doubt: str | None = None
        self.seen: list[Observation] = []
        self.history: list[Past] = []

    def begin(self, observation: Observation, info: StepInfo) -> None:
        self._start = _screen(observation, [info], None)
        self._typing.append(_typing([info]))
        self.seen.append(observation)

    def add(self, decision: Decision, result: TurnResult) -> None:
        error = result.last_info.get("error") if result.actions else decision.error or "There was no action."
        self.history.append(Past(self.seen[-1], decision, error))
        self.seen.append(result.observation)
        self._typing.append(_typing(result.infos))
        self._doubt = result.last_info.get("doubt")
        self._left |= any(info.get("left_snapshot") for info in result.infos)
        self._write_missed |= any(miss["kind"] == "write" for info in result.infos for miss in info["misses"])
        self._write_refused |= any(request["why"] == "write" for info in result.infos for request in info["refused"])
        turn = Turn(
            actions=tuple(result.actions),
            reply=decision.reply,
            reasoning=decision.reasoning,
            error=error,
            points=tuple(point for info in result.infos for point in info["points"]),
            tokens_in=decision.tokens_in,
            tokens_out=decision.tokens_out,
            screen=_screen(result.observation, result.infos, self._turns[-1].screen if self._turns else self._start),
            reward=result.reward if self._job.task.env or result.last_info.get("tool") else None,
            tool_output=result.observation.tool_output if result.last_info.get("tool") else None,
        )
        self._turns.append(turn)

    def end(self, ending: Ending, verdict: Verdict, answer: str | None = None) -> Played:
        job = self._job
        episode = Episode(
            benchmark=job.benchmark,
            task_id=job.task.id,
            attempt=job.attempt,
            digest=self._env.digest,
            seed=job.seed,
            start=self._start,
            turns=tuple(self._turns),
            ending=ending,
            answer=answer,
            left_snapshot=self._left,
            write_missed=self._write_missed,
            write_refused=self._write_refused,
            doubt=self._doubt,
            verdict=verdict,
        )
        decisions = tuple(past.decision for past in self.history)
        return Played(job.task, episode, self.seen, decisions, tuple(self._typing))


def _typing(infos: list[StepInfo]) -> tuple[Typing, ...]:
    return tuple(info.get("typing", Typing()) for info in infos)


def _screen(observation: Observation, infos: list[StepInfo], before: Screen | None) -> Screen:
    """Its texts are whole, since half a secret could not be found in them. A run cuts them."""
    stale = [answer for info in infos for answer in info.get("inexact", ()) if answer["why"] == "stale"]
    misses = sorted((miss for info in infos for miss in info["misses"]), key=lambda miss: miss["kind"] == "read")
    return Screen(
        hash=observation_hash(observation),
        url=observation.url,
        title=observation.title,
        misses=tuple(f"{miss['method']} {miss['url']}" for miss in misses[:MISSES_KEPT]),
        missed=len(misses),
        stale=tuple(f"{answer['method']} {answer['url']}" for answer in stale[:MISSES_KEPT]),
        is_false=bool(infos[-1].get("false_page") if infos else before and before.is_false),
    )
