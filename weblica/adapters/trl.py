"""Environments and rows for TRL's `GRPOTrainer`. TRL itself is not imported."""

import io
import logging
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from PIL import Image

from weblica.adapters.catalog import EnvCatalog, MultiTaskEnv
from weblica.adapters.dialogue import apply_decision, first_view, latest_message
from weblica.agent.dialects.base import do
from weblica.agent.policy import Decision, View
from weblica.agent.prompt import Prompting
from weblica.core.errors import ActionError, EnvError, InputError
from weblica.core.prompts import filled
from weblica.env.sources import Sources

Content = str | list[dict[str, Any]]

OVER = "The episode is over. Call no more tools."


def environment_factory(
    source: Sources, *, screenshots: bool = False, page_characters: int = Prompting.page_characters, **options: Any
) -> Callable[[], "Browser"]:
    """The `environment_factory` of a `GRPOTrainer`.

    With `screenshots`, each page comes with its marked screenshot. Other keywords are those of `weblica.make`.
    """
    catalog = EnvCatalog(source)
    prompting = Prompting(text=True, page_characters=page_characters)
    if text := next(filter(catalog.is_text, catalog.names), None):
        raise InputError(f"{text} has no page for these tools to work on. Give web tasks.")
    return partial(Browser, catalog, prompting, screenshots, options | {"marks": True})


def rows(source: Sources, seeds: int = 1) -> list[dict[str, Any]]:
    """A row for each task and seed, for `Dataset.from_list`. A group's rollouts share a row, and so a first state."""
    names = EnvCatalog(source).names
    rules = filled(__package__, "prompts/trl.txt").strip()
    prompt = [{"role": "system", "content": rules}, {"role": "user", "content": ""}]
    return [{"prompt": prompt, "task": name, "seed": seed} for seed in range(seeds) for name in names]


class Browser:
    """One rollout's web environment, as TRL drives it.

    TRL makes a tool of every public method but `reset` and `get_reward`, and shows the model its docstring.
    """

    def __init__(self, catalog: EnvCatalog, prompting: Prompting, screenshots: bool, options: dict[str, Any]) -> None:
        self._env = MultiTaskEnv(catalog, **options)
        self._prompting = prompting
        self._screenshots = screenshots
        self._view: View | None = None
        self._reward: float | None = None

    def reset(self, task: str | None = None, seed: int | None = None, **_: object) -> Content:
        try:
            self._view = first_view(*self._env.reset(seed or 0, task))
        except EnvError as error:  # raising would end the training
            logging.getLogger(__name__).warning("Warning: %s could not begin, and gets no reward. %s", task, error)
            self._view = self._reward = None
            return OVER
        played = self._env.env.task
        self._reward = 0.0 if played and played.checks else None
        return self._observe(self._view)

    def get_reward(self) -> float | None:
        """The episode's reward. None, which TRL leaves out, if the browser failed or the task has no checks."""
        return self._reward

    def click(self, element: int) -> Content:
        """Click a control.

        Args:
            element: Its number.
        """
        return self._do("click", element=element)

    def fill(self, element: int, text: str) -> Content:
        """Replace the text of a field.

        Args:
            element: Its number.
            text: The new text.
        """
        return self._do("fill", element=element, text=text)

    def select(self, element: int, value: str) -> Content:
        """Choose an option of a list.

        Args:
            element: The list's number.
            value: The option's label.
        """
        return self._do("select", element=element, value=value)

    def press(self, key: str) -> Content:
        """Press a key.

        Args:
            key: Such as Enter or Control+a.
        """
        return self._do("press", key=key)

    def hover(self, element: int) -> Content:
        """Move the pointer over a control.

        Args:
            element: Its number.
        """
        return self._do("hover", element=element)

    def scroll(self, direction: Literal["up", "down"] = "down") -> Content:
        """Scroll the page.

        Args:
            direction: Which way.
        """
        return self._do("scroll", direction=direction)

    def back(self) -> Content:
        """Go back to the page before."""
        return self._do("back")

    def wait(self) -> Content:
        """Wait for a second."""
        return self._do("wait")

    def stop(self, answer: str = "") -> Content:
        """Finish the task.

        Args:
            answer: The answer alone, if the task asks a question.
        """
        return self._do("stop", answer=None if answer == "" else answer)

    def _do(self, name: str, **fields: object) -> Content:
        if not self._view:
            return OVER
        try:
            decision = Decision((do(name, **fields),))
        except ActionError as error:
            decision = Decision(error=str(error))
        view, reward, terminated, truncated, info = apply_decision(self._env, self._view, decision)
        self._reward = None if info["env_error"] or self._reward is None else reward
        self._view = None if terminated or truncated else view
        return self._observe(view) if self._view else OVER

    def _observe(self, view: View) -> Content:
        words = latest_message(self._prompting, view)
        if not self._screenshots:
            return words
        image = Image.open(io.BytesIO(view.observation.marked_screenshot or b"")).convert("RGB")
        return [{"type": "image", "image": image}, {"type": "text", "text": words}]
