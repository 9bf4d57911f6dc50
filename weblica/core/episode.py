"""The record of an episode: its screens, its turns and its verdict."""

import hashlib
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from weblica.core.actions import Say
from weblica.core.observation import Observation
from weblica.core.task import StoredAction

Outcome = Literal["success", "failure", "env_error", "unjudged"]
"""`env_error` and `unjudged` say nothing about the policy, and never become a reward."""
Ending = Literal["stopped", "step_limit", "crash", "no_reply"]
"""`crash`: the browser failed, or the start page did not load. `no_reply`: the policy's server gave none."""


def screen_hash(png: bytes) -> str:
    return hashlib.sha256(png).hexdigest()[:32]


def observation_hash(seen: Observation) -> str:
    return screen_hash(seen.text.encode(errors="replace") if seen.is_text else seen.screenshot)


class _EpisodeModel(BaseModel):
    model_config = ConfigDict(frozen=True)


class InexactResponse(_EpisodeModel):
    """A response that was no recording of this very request in this very state."""

    request: str
    """Its method and URL."""
    kind: Literal["inferred", "approximate", "rule"]
    fields: tuple[str, ...] = ()
    """The names of the first few fields that differ from the recorded request's."""
    evidence: str = ""


class Screen(_EpisodeModel):
    """What a run stores of one observation: its hash, its address, and how true the replay of it was."""

    hash: str
    url: str
    title: str = ""
    misses: tuple[str, ...] = ()
    """The method and URL of the first few requests that the snapshot could not answer on the way here."""
    missed: int = 0
    """The number of those requests in all."""
    inexact: tuple[InexactResponse, ...] = ()
    """The first few inexact responses on the way here, the least sure first."""
    inexact_count: int = 0
    writes: tuple[str, ...] = ()
    """The method and URL of the first few writes that were sent on the way here."""
    stale: tuple[str, ...] = ()
    """In runs that earlier releases stored, the requests that were answered with a recording of another state."""
    is_false: bool = False
    """The site would not have shown this screen: it is the "Not recorded" page, or belongs to another state."""
    withheld: bool = False
    """The screen showed a secret, so the run stores a blank picture instead."""


class Turn(_EpisodeModel):
    """One decision. It counts as one step, also where a dialect turns it into several actions."""

    actions: tuple[StoredAction, ...] = ()
    """The actions that were tried. There are none if the reply could not be parsed."""
    reply: str = ""
    reasoning: str = ""
    error: str | None = None
    """Why the reply could not be parsed, or why its last action could not be done."""
    points: tuple[tuple[int, int], ...] = ()
    """Where the actions landed on the previous screen."""
    tokens_in: int = 0
    tokens_out: int = 0
    screen: Screen
    """The screen after the turn."""
    reward: float | None = None
    """The environment's reward for this turn, if it pays for single turns."""
    tool_output: str | None = None
    """The output of a tool that was called on a page. In a text environment it is the next observation instead."""

    @property
    def is_unparsed(self) -> bool:
        """Whether the reply held no action. A text environment takes any reply, and reports that as an error."""
        return not self.actions or (self.error is not None and isinstance(self.actions[-1], Say))


class Finding(_EpisodeModel):
    """One of the judge's questions. `holds` is None if it was not asked, or not answered."""

    kind: Literal["blocked", "supported", "fact", "reference"]
    text: str = ""
    holds: bool | None = None
    reasoning: str = ""


class Verdict(_EpisodeModel):
    """Whether an episode succeeded, who decided that, and why."""

    outcome: Outcome
    by: Literal["checks", "judge"] | None = None
    judge: str | None = None
    """The name of the judge that decided."""
    reason: str = ""
    blocked: bool = False
    findings: tuple[Finding, ...] = ()
    keypoints: tuple[int, ...] = ()
    """The indices of the screens that the judge used."""

    @property
    def reward(self) -> float | None:
        return {"success": 1.0, "failure": 0.0}.get(self.outcome)


class StandIn(_EpisodeModel):
    """The text that a run stores in place of a password, with what a rerun needs to sign in with it."""

    text: str
    signs_in: bool = False
    """The task accepted the password."""
    source: str | None = None
    """Where the snapshot itself holds the password, if it does. Only that password may then work."""


class Move(_EpisodeModel):
    """From this step on, an episode followed one of the visits by which its snapshot has grown."""

    step: int
    """How many actions it had taken, with this one."""
    visit: str
    is_own: bool = False
    """Whether it made that visit itself, on the app."""


class Route(_EpisodeModel):
    """The grown visits that answered an episode, and its moves."""

    visits: tuple[str, ...] = ()
    moves: tuple[Move, ...] = ()

    @property
    def used_app(self) -> bool:
        return any(move.is_own for move in self.moves)


class Episode(_EpisodeModel):
    """One attempt at a task. Its `digest`, `route`, `seed` and actions are enough to replay every screen."""

    benchmark: str
    task_id: str
    attempt: int
    digest: str | None
    """The snapshot's digest. None on a live site, and in a text environment."""
    route: Route = Field(Route(), exclude_if=lambda route: route == Route())
    seed: int
    start: Screen | None
    """The first screen. None if the start page never loaded."""
    turns: tuple[Turn, ...] = ()
    ending: Ending
    answer: str | None = None
    left_snapshot: bool = False
    """The episode asked for a page or for the site's data, or made a write, that was not recorded."""
    write_missed: bool = False
    """One of its writes was not recorded."""
    write_refused: bool = False
    """The write guard held back a write that the agent tried on a live site."""
    doubt: str | None = None
    """Why its end may not be what the site would have shown or done."""
    verdict: Verdict
    second_opinion: Verdict | None = None
    """The judge's verdict, on a task whose checks gave the verdict."""
    stand_ins: tuple[StandIn, ...] = ()
    altered: bool = False
    """The stored actions differ from the real ones: one was too long, or typed a secret into a plain field."""

    @property
    def key(self) -> tuple[str, str, int]:
        return self.benchmark, self.task_id, self.attempt

    @property
    def is_finished(self) -> bool:
        """Whether the policy stopped or ran out of steps, so that there is something to judge."""
        return self.ending in ("stopped", "step_limit")

    @property
    def screens(self) -> list[Screen]:
        """Screen n is the one on which turn n was decided."""
        return [self.start, *(turn.screen for turn in self.turns)] if self.start else []

    @property
    def rewards(self) -> list[float] | None:
        """A reward for each turn, or None without a verdict. The last is the verdict's, unless the environment paid one."""
        final = self.verdict.reward
        if final is None or not self.turns:
            return None
        *earlier, last = (turn.reward for turn in self.turns)
        return [*(reward or 0.0 for reward in earlier), final if last is None else last]

    @property
    def format_errors(self) -> int:
        return sum(turn.is_unparsed for turn in self.turns)
