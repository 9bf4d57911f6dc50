"""What happened when a policy tried a task, and what it came to."""

import hashlib
from typing import Literal

from pydantic import BaseModel, ConfigDict

from weblica.core.actions import Say
from weblica.core.observation import Observation
from weblica.core.task import StoredAction

Outcome = Literal["success", "failure", "env_error", "unjudged"]
"""The last two say nothing about the policy, and never become a reward."""
Ending = Literal["stopped", "step_limit", "crash", "no_reply"]
"""`crash`: the browser failed, or the start page did not load. `no_reply`: the policy's server gave none."""


def screen_hash(png: bytes) -> str:
    return hashlib.sha256(png).hexdigest()[:32]


def observation_hash(seen: Observation) -> str:
    return screen_hash(seen.text.encode(errors="replace") if seen.is_text else seen.screenshot)


class _EpisodeModel(BaseModel):
    model_config = ConfigDict(frozen=True)


class Screen(_EpisodeModel):
    hash: str
    url: str
    title: str = ""
    misses: tuple[str, ...] = ()
    """The method and URL of the first few requests that the snapshot could not answer on the way here."""
    missed: int = 0
    """How many there were."""
    stale: tuple[str, ...] = ()
    """The first few requests on the way here that were answered with a recording of another state."""
    is_false: bool = False
    """The site would not have shown it: it is the "Not recorded" page, or belongs to another state."""
    withheld: bool = False
    """It showed a secret, so a run has a blank picture in its place."""


class Turn(_EpisodeModel):
    """One decision. It counts as one step, also where a dialect turns it into several actions."""

    actions: tuple[StoredAction, ...] = ()
    """Those that were tried. There are none if the reply could not be parsed."""
    reply: str = ""
    reasoning: str = ""
    error: str | None = None
    """Why the reply could not be parsed, or why its last action could not be done."""
    points: tuple[tuple[int, int], ...] = ()
    """Where the actions landed on the screen before."""
    tokens_in: int = 0
    tokens_out: int = 0
    screen: Screen
    """The one after it."""
    reward: float | None = None
    """The environment's own, where it pays for single turns."""
    tool_output: str | None = None
    """On a page. In a text environment it is the next observation."""

    @property
    def is_unparsed(self) -> bool:
        """A text environment takes any reply, and parses it itself."""
        return not self.actions or (self.error is not None and isinstance(self.actions[-1], Say))


class Finding(_EpisodeModel):
    """One of the judge's questions. `holds` is None if it was not asked, or not answered."""

    kind: Literal["blocked", "supported", "fact", "reference"]
    text: str = ""
    holds: bool | None = None
    reasoning: str = ""


class Verdict(_EpisodeModel):
    outcome: Outcome
    by: Literal["checks", "judge"] | None = None
    judge: str | None = None
    """Which one."""
    reason: str = ""
    blocked: bool = False
    findings: tuple[Finding, ...] = ()
    keypoints: tuple[int, ...] = ()
    """The places, among the episode's screens, of those that the judge used."""

    @property
    def reward(self) -> float | None:
        return {"success": 1.0, "failure": 0.0}.get(self.outcome)


class StandIn(_EpisodeModel):
    """What a run has in the place of a password, and what it takes to play the episode again with it."""

    text: str
    signs_in: bool = False
    """The task accepted the password."""
    source: str | None = None
    """Where the snapshot itself has the password, if it does. Then only that one may work."""


class Episode(_EpisodeModel):
    """With the snapshot, its `digest`, `seed` and actions give all its screens again."""

    benchmark: str
    task_id: str
    attempt: int
    digest: str | None
    """None on a live site, and in a text environment."""
    seed: int
    start: Screen | None
    """None if it never came up."""
    turns: tuple[Turn, ...] = ()
    ending: Ending
    answer: str | None = None
    left_snapshot: bool = False
    """It asked for a page or for the site's data, or made a write, that was not recorded."""
    write_missed: bool = False
    """One of its writes was not recorded."""
    write_refused: bool = False
    """The guards kept a write of its own from a live site."""
    doubt: str | None = None
    """Why its end may not be what the site would have shown or done."""
    verdict: Verdict
    second_opinion: Verdict | None = None
    """The judge's, on a task whose checks gave the verdict."""
    stand_ins: tuple[StandIn, ...] = ()
    altered: bool = False
    """A run does not have its actions as they were: one was too long, or typed a secret into a plain field."""

    @property
    def key(self) -> tuple[str, str, int]:
        return self.benchmark, self.task_id, self.attempt

    @property
    def is_finished(self) -> bool:
        """The policy had all its say, so there is something to judge."""
        return self.ending in ("stopped", "step_limit")

    @property
    def screens(self) -> list[Screen]:
        """Screen n is the one on which turn n was decided."""
        return [self.start, *(turn.screen for turn in self.turns)] if self.start else []

    @property
    def rewards(self) -> list[float] | None:
        """One for each turn. Unless the environment paid for the last, it has the verdict's. None without a verdict."""
        if (final := self.verdict.reward) is None or not self.turns:
            return None
        *earlier, last = (turn.reward for turn in self.turns)
        return [*(reward or 0.0 for reward in earlier), final if last is None else last]

    @property
    def format_errors(self) -> int:
        return sum(turn.is_unparsed for turn in self.turns)
