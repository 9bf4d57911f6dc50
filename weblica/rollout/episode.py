"""The loop of one episode: `reset`, then the policy and `step` in turn, until it ends."""

import asyncio
import hashlib
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Protocol

from weblica.agent.baselines import policy_for
from weblica.agent.policy import Decision, Past, Policy, View
from weblica.core.actions import Action
from weblica.core.episode import Ending, Episode, InexactResponse, Route, Screen, Turn, Verdict, observation_hash
from weblica.core.errors import EnvError
from weblica.core.observation import Observation
from weblica.core.password_entry import Typing
from weblica.core.step_info import StepInfo, Transition
from weblica.core.task import Task
from weblica.core.traffic import Inexact
from weblica.env.make import Options, make_async
from weblica.env.web.blocked import BlockedAtStart
from weblica.env.web.env import AsyncWebEnv, route_of, signs_in, take_typing, writes_sent
from weblica.judge import Blocklist
from weblica.llm import CallFailed

MISSES_KEPT = 3
INEXACT_KEPT = 3
WRITES_KEPT = 5
NO_LIMIT = 10**9
"""The environment's own step limit. It counts actions, and the loop here counts turns, which may hold several."""

_FIELDS_KEPT = 5
_LEAST_SURE_FIRST = ("approximate", "inferred", "rule")
_NO_JUDGE = (
    "The task has no checks, and there was no judge. "
    "Give --judge-model and --judge-base-url, or run `weblica judge` on the run."
)


class Env(Protocol):
    """What an episode needs of an environment, whether that is in this process or in a worker."""

    @property
    def digest(self) -> str | None:
        """The snapshot's digest, or None if there is no snapshot."""

    async def reset(self, *, seed: int | None = None) -> tuple[Observation, StepInfo]:
        """Starts the episode. Raises EnvError if its first page does not come up."""

    async def step(self, action: Action) -> Transition:
        """Takes one action. A crash is reported as `env_error` in the `info`."""


@dataclass(frozen=True)
class Job:
    """One episode to play. `seed` is the environment's; the policy's derives from it, the task's id and `attempt`."""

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
        digest = hashlib.sha256(repr((self.seed, self.task.id, self.attempt)).encode()).digest()
        return int.from_bytes(digest[:4]) >> 1


@dataclass(frozen=True)
class Played:
    """An episode that has been played, with its task, its observations and the policy's decisions."""

    task: Task
    episode: Episode
    seen: list[Observation]
    """One observation for each of the episode's screens."""
    decisions: tuple[Decision, ...] = ()
    """One decision for each turn, as the policy gave it."""
    typing: tuple[tuple[Typing, ...], ...] = field(default=(), repr=False)
    """What went into password fields: for each screen, one `Typing` for each action that led to it."""


@dataclass
class TurnResult:
    """The result of one decision's actions: the last observation, and each action taken with its `info`."""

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
    """Plays a job in a new environment. The task's checks give the verdict; without checks it is "unjudged"."""
    async with make_async(job.task, **env_options(job, policy)) as env:
        return await play_in(env, job, policy)


async def play_in(env: Env, job: Job, policy: Policy) -> Played:
    """Plays a job in the given environment. A failure of the environment or of the model is a verdict, not an error."""
    log = _EpisodeLog(job, env)
    policy = policy_for(policy, job.task)
    try:
        observation, info = await env.reset(seed=job.seed)
    except EnvError as error:
        if blocked := isinstance(error, BlockedAtStart):
            await asyncio.to_thread(Blocklist().add, job.task.url or "")
        return log.end("crash", Verdict(outcome="env_error", reason=str(error), blocked=blocked))
    log.begin(observation, full_info(env, info))

    for steps_left in range(job.max_steps, 0, -1):
        view = View(job.task.instruction, log.seen[-1], tuple(log.history), steps_left, job.policy_seed)
        try:
            decision = await policy.act(view)
        except CallFailed as error:
            return log.end("no_reply", Verdict(outcome="unjudged", reason=str(error)))
        result = await take_actions(env, decision.actions, log.seen[-1])
        log.add(decision, result)
        info = result.last_info
        if crash := info.get("env_error"):
            return log.end("crash", Verdict(outcome="env_error", reason=crash))
        if result.stopped:
            return log.end("stopped", _by_checks(job.task, info.get("success"), info.get("reason")), info.get("answer"))
        if result.truncated:
            return log.end("step_limit", _by_checks(job.task, False, info.get("reason")))
    return log.end("step_limit", _by_checks(job.task, False))


async def take_actions(env: Env, actions: tuple[Action, ...], seen: Observation) -> TurnResult:
    """Steps through the actions, until one fails or the episode ends."""
    result = TurnResult(seen)
    for action in actions:
        result.observation, reward, terminated, result.truncated, info = await env.step(action)
        result.reward += reward
        result.actions.append(action)
        result.infos.append(full_info(env, info))
        if terminated or result.truncated or info["error"]:
            break
    return result


def full_info(env: object, info: StepInfo) -> StepInfo:
    """Adds the route, the writes and what went into password fields. No public `info` has them, but a worker's does."""
    if not isinstance(env, AsyncWebEnv):
        return info
    typing = take_typing(env)
    entries = tuple(replace(entry, signs_in=signs_in(env, entry.password)) for entry in typing.entries)
    return info | {"typing": replace(typing, entries=entries), "route": route_of(env), "writes": writes_sent(env)}


def _by_checks(task: Task, success: bool | None, reason: str | None = None) -> Verdict:
    if not task.is_checked:
        return Verdict(outcome="unjudged", reason=_NO_JUDGE)
    return Verdict(outcome="success" if success else "failure", by="checks", reason=str(reason or ""))


@dataclass
class _EpisodeLog:
    """Builds the `Episode` as it is played."""

    job: Job
    env: Env
    start: Screen | None = None
    turns: list[Turn] = field(default_factory=list)
    history: list[Past] = field(default_factory=list)
    seen: list[Observation] = field(default_factory=list)
    infos: list[list[StepInfo]] = field(default_factory=list)
    """For each screen, the `info` of each call that led to it."""

    def begin(self, observation: Observation, info: StepInfo) -> None:
        self.start = _screen(observation, [info], None)
        self.seen.append(observation)
        self.infos.append([info])

    def add(self, decision: Decision, result: TurnResult) -> None:
        error = result.last_info.get("error") if result.actions else decision.error or "There was no action."
        self.history.append(Past(self.seen[-1], decision, error))
        self.seen.append(result.observation)
        self.infos.append(result.infos)
        turn = Turn(
            actions=tuple(result.actions),
            reply=decision.reply,
            reasoning=decision.reasoning,
            error=error,
            points=tuple(point for info in result.infos for point in info["points"]),
            tokens_in=decision.tokens_in,
            tokens_out=decision.tokens_out,
            screen=_screen(result.observation, result.infos, self.turns[-1].screen if self.turns else self.start),
            reward=result.reward if self.job.task.env or result.last_info.get("tool") else None,
            tool_output=result.observation.tool_output if result.last_info.get("tool") else None,
        )
        self.turns.append(turn)

    def end(self, ending: Ending, verdict: Verdict, answer: str | None = None) -> Played:
        steps = [info for infos in self.infos[1:] for info in infos]
        last_turn = self.infos[-1] if self.turns else []
        episode = Episode(
            benchmark=self.job.benchmark,
            task_id=self.job.task.id,
            attempt=self.job.attempt,
            digest=self.env.digest,
            route=next(
                (info["route"] for infos in self.infos[::-1] for info in infos[::-1] if "route" in info), Route()
            ),
            seed=self.job.seed,
            start=self.start,
            turns=tuple(self.turns),
            ending=ending,
            answer=answer,
            left_snapshot=any(info.get("left_snapshot") for info in steps),
            write_missed=any(miss["kind"] == "write" for info in steps for miss in info["misses"]),
            write_refused=any(request["why"] == "write" for info in steps for request in info["refused"]),
            doubt=last_turn[-1].get("doubt") if last_turn else None,
            verdict=verdict,
        )
        decisions = tuple(past.decision for past in self.history)
        typing = tuple(tuple(info.get("typing", Typing()) for info in infos) for infos in self.infos)
        return Played(self.job.task, episode, self.seen, decisions, typing)


def _screen(observation: Observation, infos: list[StepInfo], before: Screen | None) -> Screen:
    """Keeps every text whole, since redaction could not find half a secret. The run store cuts them afterwards."""
    misses = sorted((miss for info in infos for miss in info["misses"]), key=lambda miss: miss["kind"] == "read")
    inexact = [_inexact_response(response) for info in infos for response in info.get("inexact", ())]
    inexact.sort(key=lambda response: _LEAST_SURE_FIRST.index(response.kind))
    writes = [write for info in infos for write in info.get("writes", ())]
    return Screen(
        hash=observation_hash(observation),
        url=observation.url,
        title=observation.title,
        misses=tuple(f"{miss['method']} {miss['url']}" for miss in misses[:MISSES_KEPT]),
        missed=len(misses),
        inexact=tuple(inexact[:INEXACT_KEPT]),
        inexact_count=len(inexact),
        writes=tuple(writes[:WRITES_KEPT]),
        is_false=bool(infos[-1].get("false_page") if infos else before and before.is_false),
    )


def _inexact_response(response: Inexact) -> InexactResponse:
    """Leaves out the fields' values, which may be tokens or cookies."""
    return InexactResponse(
        request=f"{response['method']} {response['url']}",
        kind=response["why"],
        fields=tuple(difference["field"] for difference in response["differences"][:_FIELDS_KEPT]),
        evidence=response.get("evidence", ""),
    )
