"""Wrappers that show a model the episode so far. A bare environment shows the last observation only."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from weblica.core.prompts import filled
from weblica.env.text.base import MAX_TURNS, TextEnv, TextTransition, Wrapper, checked_int

Message = dict[str, str]


class _History(Wrapper):
    """Keeps the turns, and gives them as a chat in `info["messages"]`. The first has the rules, and always stays."""

    def __init__(self, env: TextEnv, window: int | None) -> None:
        super().__init__(env)
        self._window = None if window is None else checked_int("window", window, 1, MAX_TURNS)

    @abstractmethod
    def render(self, messages: list[Message]) -> str:
        """The history as one observation."""

    def begin(self) -> tuple[str, dict[str, Any]]:
        self._first, info = self.inner.reset()
        self._turns: list[tuple[str, str]] = []
        return self._observe(info)

    def respond(self, reply: str) -> TextTransition:
        observation, reward, terminated, truncated, info = self.inner.step(reply)
        self._turns.append((info.get("parsed_action", reply), observation))  # what follows a tool call is made up
        if self._window and len(self._turns) > self._window:
            self._shorten(self._window, terminated or truncated)
        shown, info = self._observe(info)
        return shown, reward, terminated, truncated, info

    def _shorten(self, window: int, is_over: bool) -> None:
        del self._turns[:-window]

    def _opening(self) -> str:
        return self._first

    def _observe(self, info: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        messages = [{"role": "user", "content": self._opening()}]
        for reply, observation in self._turns:
            messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": observation}]
        return self.render(messages), info | {"messages": messages}


class Concat(_History):
    """Shows all observations, and with `actions` the replies between them. `window` keeps only that many turns."""

    def __init__(self, env: TextEnv, *, actions: bool = False, window: int | None = None) -> None:
        super().__init__(env, window)
        self._actions = actions

    def render(self, messages: list[Message]) -> str:
        return "\n".join(message["content"] for message in messages if self._actions or message["role"] == "user")


class Chat(_History):
    """Shows the history through a tokenizer's chat template, ready for the next reply."""

    def __init__(self, env: TextEnv, tokenizer: Any, *, window: int | None = None) -> None:
        super().__init__(env, window)
        self._tokenizer = tokenizer

    def render(self, messages: list[Message]) -> str:
        return str(self._tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))


class Summarized(Concat):
    """Shows a summary in place of all turns but the last, whenever there are more than `window`.

    `model` takes a prompt and returns a reply. It is given the turns and its previous summary.
    """

    def __init__(self, env: TextEnv, model: Callable[[str], str], *, window: int = 4) -> None:
        super().__init__(env, actions=True, window=window)
        self._model = model

    def begin(self) -> tuple[str, dict[str, Any]]:
        self._summary = ""
        return super().begin()

    def _shorten(self, window: int, is_over: bool) -> None:
        if not is_over:
            record = [self._opening(), *(text for turn in self._turns[:-1] for text in turn)]
            self._summary = self._model(filled(__package__, "prompts/summary.txt", record="\n".join(record))).strip()
            del self._turns[:-1]

    def _opening(self) -> str:
        return f"{self._first}\nSo far: {self._summary}" if self._summary else self._first
