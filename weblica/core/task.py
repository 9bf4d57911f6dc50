"""A task: what to do, where, and how to tell that it was done."""

import hashlib
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    model_validator,
)

from weblica.core.actions import Action, Stop, action_json, parse_action, parse_reply
from weblica.core.checks import Check
from weblica.core.errors import ActionError
from weblica.core.urls import host_of, web_url, without_login

Band = Literal["easy", "medium", "hard"]

STEP_CAPS: dict[Band, int] = {"easy": 30, "medium": 50, "hard": 70}
"""WebGym's step limits for evaluation."""


def _parsed(value: object) -> Action:
    try:
        return parse_action(value) if isinstance(value, str) else parse_reply(value)
    except ActionError as error:
        raise ValueError(str(error)) from None


StoredAction = Annotated[Action, BeforeValidator(_parsed), PlainSerializer(action_json)]
"""An action as a field of a file."""


def _no_bare_digits(value: object) -> object:
    """Refuses bare digits. pydantic reads a number as seconds since 1970, so 20260110 would be a day in that year."""
    if isinstance(value, int | str) and re.fullmatch(r"\d{1,8}", str(value).strip()):
        raise ValueError("write it as 2026-01-10 or 2026-01-10T09:30:00Z")
    return value


def _utc_unless_given(when: datetime) -> datetime:
    return when.replace(tzinfo=when.tzinfo or UTC)


class _TaskModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)


class SnapshotRef(_TaskModel):
    """Where a snapshot is expected, and its digest, by which the library finds it if it is not there."""

    path: Path
    digest: str | None = Field(None, pattern=r"^[0-9a-f]{64}$")

    @model_validator(mode="before")
    @classmethod
    def _from_bare_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | os.PathLike) else value


class EnvRef(_TaskModel, str_strip_whitespace=False):
    """One problem of a text environment."""

    id: str = Field(min_length=1)
    options: dict[str, int] = {}
    """Sizes and limits that override the registered ones."""
    seed: int = 0
    problem: dict[str, JsonValue] | None = None
    """For a data set, the row itself."""
    turns: int = Field(1, ge=1)
    """The environment's limit on turns."""


class FactGroup(_TaskModel):
    """One thing that a task asks for, as the facts that must be seen to hold."""

    id: str = ""
    description: str = ""
    facts: tuple[Annotated[str, Field(min_length=1)], ...] = Field(min_length=1)


class Task(_TaskModel):
    """An instruction, the site or text environment where it is carried out, and the checks or rubric that grade it."""

    id: str = Field(min_length=1)
    instruction: str = Field(min_length=1)
    url: str | None = Field(None, min_length=1)
    """The start page. With a snapshot it may be a path, or absent."""
    snapshot: SnapshotRef | None = None
    """Without one, the task is on the live site."""
    env: EnvRef | None = None
    """A text environment, in place of a site. It decides on success itself."""
    clock: Annotated[datetime, BeforeValidator(_no_bare_digits), AfterValidator(_utc_unless_given)] | None = None
    timezone: str | None = None
    """`clock` and `timezone` override the snapshot's."""
    setup: tuple[StoredAction, ...] = ()
    """Actions that are taken on the start page before the agent sees anything, such as signing in."""
    skills: tuple[str, ...] = ()
    difficulty: int | None = Field(None, ge=1)
    """The number of facts in the rubric, unless it is given."""
    rubric: tuple[FactGroup, ...] = ()
    checks: tuple[Check, ...] = ()
    """All must hold. With none, only a judge can tell."""
    reference: str | None = None
    """An answer for the judge to compare with."""
    solution: tuple[StoredAction, ...] | None = None
    proof: str | None = None
    """The `seal` that the task had when it was proven."""
    domain: str | None = None
    subdomain: str | None = None
    """`domain` and `subdomain` name the task's topic. They are not host names."""
    source: str | None = None
    """The task set or writer that it came from."""
    parent: str | None = None
    """The id of the task that it is a part of."""

    @property
    def is_live(self) -> bool:
        return not self.snapshot and not self.env

    @property
    def is_checked(self) -> bool:
        """Whether success can be told without a judge."""
        return bool(self.checks or self.env)

    @property
    def seal(self) -> str:
        """A hash of all that a proof rests on. Typed texts are left out, since it would confirm a guess at a password."""
        setup = [action_json(action) | {"text": "", "key": ""} for action in self.setup]
        setup = [fields | {"url": without_login(fields.get("url", ""))} for fields in setup]
        checks = [check.kind + check.model_dump_json(exclude_defaults=True) for check in self.checks]
        start = self.snapshot and self.snapshot.digest, without_login(self.url or ""), str(self.clock), self.timezone
        return hashlib.sha256(ascii((start, setup, checks)).encode()).hexdigest()[:12]

    @property
    def is_proven(self) -> bool:
        return self.proof is not None and self.proof == self.seal

    @property
    def scripted(self) -> tuple[Action, ...]:
        """The actions of its setup and of its solution."""
        return *self.setup, *(self.solution or ())

    @property
    def facts(self) -> list[str]:
        return [fact for group in self.rubric for fact in group.facts]

    @property
    def band(self) -> Band | None:
        if self.difficulty is None:
            return None
        if self.difficulty <= 3:
            return "easy"
        return "medium" if self.difficulty <= 6 else "hard"

    @property
    def site(self) -> str:
        """The host without `www.`, or else the snapshot's name, or the text environment's id."""
        if self.env:
            return self.env.id
        return host_of(self.url or "") or (self.snapshot.path.stem if self.snapshot else "")

    @property
    def step_cap(self) -> int:
        """The step limit. Unknown difficulty counts as medium, and a text environment gets that many extra for tools."""
        if self.env:
            return self.env.turns + STEP_CAPS["medium"]
        return max(STEP_CAPS[self.band or "medium"], 2 * len(self.solution or ()))

    @model_validator(mode="after")
    def _completed(self) -> Self:
        if self.env and (self.snapshot or self.url or self.checks or self.rubric or self.scripted):
            raise ValueError("a task with env has no snapshot, url, setup, checks, rubric or solution")
        if any(isinstance(action, Stop) for action in self.setup):
            raise ValueError("the setup must not hold a stop")
        if self.is_live and not self.url:
            raise ValueError("give a snapshot or a url")
        if self.solution is not None and not (self.solution and isinstance(self.solution[-1], Stop)):
            raise ValueError('the solution must end with {"do": "stop"}')
        if self.url and not (self.snapshot and self.url.startswith("/")):
            object.__setattr__(self, "url", web_url(self.url))
        if self.difficulty is None and self.rubric:
            object.__setattr__(self, "difficulty", len(self.facts))
        return self
