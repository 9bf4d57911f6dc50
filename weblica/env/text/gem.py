"""`gem:`, the environments of an installed gem-llm."""

import inspect
import logging
import pkgutil
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np

from weblica.core.errors import InputError
from weblica.env.text.base import TextEnv, TextTransition

_global_rng_lock = threading.Lock()


class GemTextEnv(TextEnv):
    """The GEM environment whose id is `source`. It succeeds by GEM's `info["correct"]`, or else by a return of 1."""

    def __init__(self, source: str, **options: Any) -> None:
        gem = import_gem()
        if not (spec := gem.envs.registration.ENV_REGISTRY.get(source)):
            raise InputError(f"gem-llm has no environment {source!r:.80}. Its gem.print_envs() lists them.")
        self._rng_states: tuple[Any, Any] = random.Random(0).getstate(), np.random.RandomState(0).get_state()
        try:
            maker = pkgutil.resolve_name(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
            if "sandbox_type" in inspect.signature(maker).parameters.keys() - options.keys():
                raise ValueError("it would run a model's code with no sandbox, unless you give sandbox_type=bwrap")
            with self._own_rng():
                self._inner = gem.make(source, **options)
        except (ImportError, OSError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"Cannot make gem-llm's {source}: {error}. Mend that, or choose another.") from None
        self.max_turns = getattr(self._inner, "max_turns", None) or 1

    def begin(self) -> tuple[str, dict[str, Any]]:
        with self._own_rng():
            observation, info = self._inner.reset(seed=self.chance.getrandbits(32))
        self._rewards: list[float] = []
        return _with_affixes(observation, info), info

    def respond(self, reply: str) -> TextTransition:
        with self._own_rng():
            observation, reward, terminated, truncated, info = self._inner.step(reply)
        self._rewards.append(float(reward))
        if not (terminated or truncated):
            return _with_affixes(observation, info), float(reward), False, False, info
        success = bool(info.get("correct", sum(self._rewards) > 1 - 1e-9))
        # GEM sets both flags after a lone turn too.
        at_limit = bool(truncated) and not success and len(self._rewards) > 1
        return observation, float(reward), not at_limit, at_limit, info | {"success": success}

    def close(self) -> None:
        super().close()
        if close := getattr(self._inner, "close", None):
            close()

    @contextmanager
    def _own_rng(self) -> Iterator[None]:
        """GEM draws from the global generators, so those are lent to one environment at a time."""
        with _global_rng_lock:
            outer = _swap_rng_states(self._rng_states)
            try:
                yield
            finally:
                self._rng_states = _swap_rng_states(outer)


def import_gem() -> Any:
    """Imports gem-llm, and undoes the logging that it sets up for the whole program."""
    if not find_spec("gem"):
        raise InputError("This needs gem-llm, which is not installed. Run `pip install gem-llm`.")
    root = logging.getLogger()
    handlers, level = list(root.handlers), root.level
    import gem

    root.handlers = handlers
    root.setLevel(level)
    return gem


def _swap_rng_states(states: tuple[Any, Any]) -> tuple[Any, Any]:
    before = random.getstate(), np.random.get_state()
    random.setstate(states[0])
    np.random.set_state(states[1])
    return before


def _with_affixes(observation: str, info: dict[str, Any]) -> str:
    """The observation between GEM's prefix and suffix. Some games show their board only in the suffix."""
    return "\n".join(part.strip("\n") for part in (info.get("prefix"), observation, info.get("suffix")) if part)
