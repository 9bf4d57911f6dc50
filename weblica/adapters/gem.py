"""GEM's `Env`, whose observations are strings and whose action is a model's reply."""

import copy
import random
from typing import Any, Self

from weblica.adapters.catalog import EnvCatalog, MultiTaskEnv
from weblica.adapters.dialogue import apply_decision, first_view, latest_message
from weblica.agent.dialects.base import screenshot_size
from weblica.agent.policy import View
from weblica.agent.prompt import Prompting
from weblica.core.actions import Action, Click, Scroll
from weblica.core.errors import InputError, WeblicaError
from weblica.core.step_info import StepInfo
from weblica.env.sources import Sources
from weblica.env.text.gem import import_gem

Env: Any = import_gem().Env


class GemEnv(Env):  # type: ignore[misc]
    """Weblica's tasks as a GEM environment.

    The first observation has the rules and the task, and later ones only the page, for GEM's wrappers to join. With
    `standalone`, each has all that a model needs, and a line for each earlier step. Other keywords are the options of
    `weblica.make`.
    """

    def __init__(
        self,
        source: Sources,
        seed: int = 0,
        dialect: str = "weblica",
        standalone: bool = False,
        page_characters: int = Prompting.page_characters,
        **options: Any,
    ) -> None:
        self._prompting = Prompting(dialect, text=True, window=0, memory=False, page_characters=page_characters)
        self._standalone = standalone
        catalog = EnvCatalog(source)
        self._options = options if catalog.is_text(catalog.names[0]) else options | {"marks": True}
        if len({catalog.is_text(name) for name in catalog.names}) > 1:
            raise InputError("Web tasks and text environments take different options. Register each kind by itself.")
        self._env = MultiTaskEnv(catalog, seed, **self._options)
        self._rng = random.Random(seed)
        self._view: View | None = None
        self._final: StepInfo = {}

    def reset(self, seed: int | None = None, task: str | None = None) -> tuple[str, StepInfo]:
        """Starts an episode. `info` repeats the end of the last one, since GEM's vectors drop that."""
        observation, info = self._env.reset(seed, task)
        self._view = first_view(observation, info)
        self._rng = random.Random(info["seed"])
        final, self._final = self._final, {}
        return self._observation_text(), info | final

    def step(self, action: str) -> tuple[str, float, bool, bool, StepInfo]:
        decision = self._prompting.decision(action, self._running())
        self._view, reward, terminated, truncated, info = apply_decision(self._env, self._running(), decision)
        observation = self._observation_text()
        self._final = {"final_obs": observation, "final_info": info} if terminated or truncated else {}
        return observation, reward, terminated, truncated, info

    def sample_random_action(self) -> str:
        seen = self._running().observation
        if seen.is_text:
            return self._rng.choice(seen.choices or [""])
        actions: list[Action] = [Scroll(), *(Click(element=mark.number) for mark in seen.marks or ())]
        return self._prompting.chat_dialect.write(self._rng.choice(actions), screenshot_size(seen))

    def spawn(self, same_state: bool = False) -> Self:
        """With `same_state`, an exact fork. Otherwise a copy with a seed of its own, yet to be reset."""
        seed = self._rng.getrandbits(31)
        clone = copy.copy(self)
        clone._rng = random.Random(seed)
        clone._final = {}
        if same_state:
            clone._env = self._env.fork()
        else:
            clone._env, clone._view = MultiTaskEnv(self._env.catalog, seed, **self._options), None
        return clone

    def close(self) -> None:
        self._env.close()

    def _running(self) -> View:
        if not self._view:
            raise WeblicaError("No episode is running. Call reset() first.")
        return self._view

    def _observation_text(self) -> str:
        view = self._running()
        if view.history and not self._standalone:
            return latest_message(self._prompting, view)
        return "\n\n".join(str(message.parts[0]) for message in self._prompting.conversation(view))
