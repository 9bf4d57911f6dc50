"""`rg:`, the generators of the reasoning-gym package."""

import base64
import pickle
import re
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any

from weblica.core.errors import EnvError, InputError
from weblica.core.extras import require
from weblica.env.text.answers import ANSWER_FORM, last_boxed, last_tagged
from weblica.env.text.base import TextEnv, TextTransition, format_error
from weblica.env.tools.sandbox import Limits, Sandbox

_SCRIPT = Path(__file__).parent / "scripts" / "score_reasoning.py"


def generator_names() -> list[str]:
    require("reasoning-gym", "An rg: environment", "reasoning_gym")
    return sorted(import_module("reasoning_gym").factory.DATASETS.keys() - {"composite"})


class ReasoningEnv(TextEnv):
    """A puzzle from a generator of reasoning-gym, paid by its own scorer."""

    def __init__(self, source: str, **settings: int) -> None:
        """The settings are the generator's. Only `make` can give those that are not whole numbers."""
        self._name = name = str(source).lower()
        if name not in generator_names():
            close = "".join(f"Did you mean rg:{near}? " for near in get_close_matches(name, generator_names(), 1))
            raise InputError(f"reasoning-gym has no generator {name!r:.80}. {close}`weblica envs rg` lists them.")
        self._gym = import_module("reasoning_gym")
        self._settings = settings
        self._entry: dict[str, Any] = {}

    def begin(self) -> tuple[str, dict[str, Any]]:
        self._settings |= {"size": 1, "seed": self.chance.getrandbits(31)}
        try:
            self._generator = self._gym.create_dataset(self._name, **self._settings)
        except (TypeError, AssertionError) as error:
            raise InputError(f"rg:{self._name} does not take these settings: {error}. Mend them.") from None
        self._entry = entry = self._generator[0]
        return f"{entry['question'].strip()}\nGive your final answer as {ANSWER_FORM}.", {}

    def respond(self, reply: str) -> TextTransition:
        if (given := last_tagged(reply) or last_boxed(reply)) is None:
            return format_error(ANSWER_FORM, 0.0)
        score = self._score(given, self._entry)
        return "Right." if score >= 1 else "Wrong.", score, True, False, {"success": score >= 1, "answer": given}

    def solve(self) -> str:
        if self._entry.get("answer") is None:
            raise InputError(f"rg:{self._name} gives no answers, and only scores them. Choose another policy.")
        return f"<answer>{self._entry['answer']}</answer>"

    def _score(self, given: str, entry: dict[str, Any]) -> float:
        """Scores an answer, in the sandbox if the generator has its own scorer, since some run it as Python."""
        expected = str(entry["answer"])
        is_common = type(self._generator).score_answer is self._gym.dataset.ProceduralDataset.score_answer
        if is_common or (entry["answer"] is not None and given == expected.strip()):
            return float(self._generator.score_answer(expected if given == expected.strip() else given, entry))
        case = base64.b64encode(pickle.dumps((self._name, self._settings, entry, given))).decode()
        with Sandbox(Limits(seconds=60, memory_mb=2048)) as sandbox:
            ran = sandbox.python("-c", _SCRIPT.read_text(encoding="utf-8"), stdin=case)
        if "scoring" not in ran.stdout:
            raise EnvError(f"The scorer of rg:{self._name} did not start: {ran.limit or ran.stderr[-300:]}")
        score = re.search(r"\n(\d\.\d+)\n\Z", ran.stdout) if ran.ok else None
        return min(float(score[1]), 1.0) if score else 0.0
