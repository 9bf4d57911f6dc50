"""Gymnasium's `Env`. Importing this module registers `weblica/Env-v0`."""

import io
import string
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from PIL import Image

from weblica.adapters.catalog import EnvCatalog, MultiTaskEnv
from weblica.core.actions import parse_action
from weblica.core.errors import ActionError, InputError
from weblica.core.observation import Observation
from weblica.core.step_info import StepInfo
from weblica.env.sources import Sources

ID = "weblica/Env-v0"


class Strings(spaces.Space[str]):
    """The space of all strings. Gymnasium's `Text` needs a character set and a maximum length, which pages lack."""

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        return "".join(self.np_random.choice(list(string.ascii_lowercase), 8))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Strings)

    def __repr__(self) -> str:
        return "Strings()"


class WebActions(spaces.Space[Mapping[str, Any]]):
    """The space of all valid actions, typed or in their JSON form. A sample clicks, scrolls or goes back."""

    def __init__(self, width: int, height: int) -> None:
        super().__init__()
        self.size = width, height

    def contains(self, x: Any) -> bool:
        try:
            parse_action(x)
        except ActionError:
            return False
        return True

    def sample(self, mask: Any = None, probability: Any = None) -> Mapping[str, Any]:
        x, y = self.np_random.integers(self.size).tolist()
        scrolls = [{"do": "scroll", "direction": direction} for direction in ("up", "down")]
        actions: list[Mapping[str, Any]] = [{"do": "click", "x": x, "y": y}, *scrolls, {"do": "back"}]
        return actions[self.np_random.choice(len(actions), p=[0.7, 0.1, 0.1, 0.1])]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WebActions) and other.size == self.size

    def __repr__(self) -> str:
        return f"WebActions{self.size}"


class GymEnv(gymnasium.Env[Any, Any]):
    """Weblica's tasks as a Gymnasium environment.

    `reset(options={"task": ID})` chooses the task. Other keywords are the options of `weblica.make`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 1}  # noqa: RUF012 - as Gymnasium declares it

    def __init__(self, source: Sources, render_mode: str | None = None, **options: Any) -> None:
        self.render_mode = render_mode
        self._env = MultiTaskEnv(EnvCatalog(source), **options)
        self._screenshot = b""
        self._size = self._env.screen_size
        if not self._size:
            self.observation_space, self.action_space = Strings(), Strings()
            self.metadata = {"render_modes": []}
            return
        width, height = self._size
        self._texts = ["url", "title", "text", "tree"] if options.get("tree") else ["url", "title", "text"]
        self._pictures = ["screenshot", "marked_screenshot"] if options.get("marks") else ["screenshot"]
        parts: dict[str, spaces.Space[Any]] = {name: Strings() for name in ("instruction", *self._texts)}
        parts |= {name: spaces.Box(0, 255, (height, width, 3), np.uint8) for name in self._pictures}
        self.observation_space, self.action_space = spaces.Dict(parts), WebActions(width, height)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if unknown := sorted((options or {}).keys() - {"task"}):
            raise InputError(f"There is no option {unknown[0]!r} of reset. The only one is 'task'.")
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        observation, info = self._env.reset(seed, (options or {}).get("task"))
        self._instruction = info.get("instruction") or ""
        if self._env.screen_size != self._size:
            raise InputError(f"{info['task']} has another screen than the first task, so needs its own environment.")
        return self._observe(observation), _with_marks(info, observation)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self._env.step(action)
        return self._observe(observation), reward, terminated, truncated, _with_marks(info, observation)

    def render(self) -> Any:
        return _pixels(self._screenshot) if self.render_mode and self._screenshot else None

    def close(self) -> None:
        self._env.close()

    def _observe(self, observation: Observation) -> Any:
        if observation.is_text:
            return observation.text
        self._screenshot = observation.screenshot
        texts = {name: getattr(observation, name) or "" for name in self._texts}
        pictures = {name: _pixels(getattr(observation, name)) for name in self._pictures}
        return {"instruction": self._instruction, **texts, **pictures}


def _with_marks(info: StepInfo, observation: Observation) -> dict[str, Any]:
    return dict(info) if observation.marks is None else {**info, "marks": observation.marks}


def _pixels(png: bytes) -> NDArray[np.uint8]:
    return np.array(Image.open(io.BytesIO(png)).convert("RGB"))


gymnasium.register(ID, f"{__name__}:GymEnv")
