"""The `info` that an environment's `reset` and `step` return."""

from collections.abc import Sequence
from typing import Any, TypedDict

from weblica.core.episode import Route
from weblica.core.observation import Observation
from weblica.core.password_entry import Typing
from weblica.core.traffic import Inexact, Miss, Refusal


class StepInfo(TypedDict, total=False):
    """What a step reports beside its observation and reward. A text environment may add keys of its own."""

    error: str | None
    """Why the action could not be done. The episode goes on."""
    env_error: str | None
    """Why the browser or a tool failed. The episode is truncated, and has no verdict."""

    # What became of the page's requests
    misses: Sequence[Miss]
    left_snapshot: bool
    false_page: bool
    """Whether the screen may show something that the site would not."""
    inexact: Sequence[Inexact]
    refused: Sequence[Refusal]
    fetched: list[dict[str, object]]
    """What the app answered, or what `on_miss="record"` got from the live site."""
    analytics: int
    site_reads: int

    # What happened in the browser
    dialogs: list[dict[str, str]]
    downloads: list[dict[str, object]]
    page_errors: list[str]
    points: Sequence[list[int]]
    """Where the pointer went, as x and y."""
    exact: bool
    page_ms: float
    typing: Typing
    """What went into password fields. Only rollouts add this, and users never get it."""
    route: Route
    """The grown visits that the episode has used so far. Only rollouts add this."""
    writes: Sequence[str]
    """The method and URL of each write that the action led to. Only rollouts add this."""

    # From `reset`
    instruction: str | None
    fingerprint: dict[str, str]

    # From the last step
    answer: str | None
    success: bool | None
    """None if the task has no checks."""
    reason: str | None
    """Why the task is not met."""
    doubt: str | None
    """Why what the episode seems to have done may not have been done on the site."""

    # From text environments
    choices: Sequence[str]

    # From tools, under GEM's names
    tool: str
    tool_ok: bool
    parsed_action: str
    tool_use_counter: int
    tool_success_counter: int

    # From vectors and adapters
    seed: int
    task: str
    final_obs: Any
    final_info: "StepInfo"


Transition = tuple[Observation, float, bool, bool, StepInfo]
"""Gymnasium's result of a step: the observation, the reward, `terminated`, `truncated` and `info`."""
