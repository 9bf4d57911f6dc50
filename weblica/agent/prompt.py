"""From a view to a prompt, and from a reply to a decision. These are pure, so a trainer can use them without a server."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from weblica.agent.dialects.base import Dialect, prompt, size_of
from weblica.agent.dialects.native import Native
from weblica.agent.dialects.qwen import Qwen3VL, Qwen35
from weblica.agent.page_text import error_lines, older_steps, page_as_text, page_line, quoted, screens, tool_lines
from weblica.agent.policy import Decision, View
from weblica.core.actions import Action, Say, parse_reply
from weblica.core.errors import ActionError, InputError
from weblica.env.tools.calls import first_call, offered
from weblica.llm import Message, assistant, system, user

OPENAI = "openai"
CHAT_DIALECTS: dict[str, type[Dialect]] = {"weblica": Native, "qwen3-vl": Qwen3VL, "qwen3.5": Qwen35}

_MIN_CHARACTERS = 1000
_BAD_REPLY_SHOWN = 2000
# A chat template may have opened the block. What follows its end tells that from a tag quoted in a string.
_THOUGHT = re.compile(
    r'\s*<think>(.*?)(?:</think>|\Z)|(.*?)</think>(?= *(?:\n|<tool_call>|\{\s*"|[A-Z]\w+:))(?![^<]*</parameter>)',
    re.DOTALL,
)


class Said(NamedTuple):
    """A message, with its images still as PNG bytes."""

    role: Literal["system", "user", "assistant"]
    parts: tuple[str | bytes, ...]


@dataclass(frozen=True)
class Prompting:
    dialect: str = "weblica"
    text: bool = False
    """The model reads the page's text and its numbered controls, and gets no screenshot."""
    window: int = 4
    """How many earlier screens and replies it sees. Each older step is one line."""
    memory: bool = True
    page_characters: int = 8000
    turns: int | None = None
    """In a text environment, how many earlier turns it sees after the first observation. None is all."""

    def __post_init__(self) -> None:
        if self.dialect not in (*CHAT_DIALECTS, OPENAI):
            raise InputError(f"There is no dialect {self.dialect!r}. Give {', '.join(CHAT_DIALECTS)} or {OPENAI}.")
        if self.dialect == OPENAI and self.text:
            raise InputError("OpenAI's computer use works on screenshots. For text, choose the dialect weblica.")
        if self.window < 0 or self.page_characters < 1:
            raise InputError("The window must be 0 steps or more, and the page's text 1 character or more.")

    @cached_property
    def speech(self) -> Dialect:
        if self.dialect == OPENAI:
            raise InputError(f"The dialect {OPENAI} has no chat form. Choose one of {', '.join(CHAT_DIALECTS)}.")
        return CHAT_DIALECTS[self.dialect](self.text)

    def conversation(self, view: View) -> list[Said]:
        if view.observation.is_text:
            return self._chat(view)
        rules = prompt(
            "system.txt",
            sight="its numbered controls and its text" if self.text else "a screenshot",
            manual=self.speech.manual(size_of(view.observation)),
            memory=prompt("memory.txt") + "\n" if self.memory else "",
        )
        if tools := view.observation.tools:
            rules += "\n\n" + prompt("tools.txt", tools=tools)
        said, first = [Said("system", (rules,))], self.first_shown(view)
        for step, observation in enumerate(screens(view)[first:], first):
            lines = [self.opening(view), ""] * (step == first)
            lines += [
                *error_lines(view, step),
                *tool_lines(observation),
                f"Step {step + 1}. {page_line(observation)}",
            ]
            if self.text:
                said.append(Said("user", ("\n".join([*lines, page_as_text(view, step, self.page_characters)]),)))
            else:
                said.append(Said("user", ("\n".join(lines), observation.screenshot)))
            if step < len(view.history):
                said.append(Said("assistant", (_reply_in_history(view.history[step].decision),)))
        return said

    def _chat(self, view: View) -> list[Said]:
        """Only observations and replies: the first observation has the rules."""
        first, *later = screens(view)
        turns = list(zip(view.history, later, strict=True))
        said = [Said("user", (first.text,))]
        for past, after in turns[len(turns) - self._turns_shown(view) :]:
            was_heard = any(isinstance(action, Say) for action in past.decision.actions)
            said.append(Said("assistant", (_said_text(past.decision.actions) or _reply_in_history(past.decision),)))
            said.append(Said("user", (after.text if was_heard else past.error or after.text,)))
        return said

    def _turns_shown(self, view: View) -> int:
        return len(view.history) if self.turns is None else min(self.turns, len(view.history))

    def messages(self, view: View) -> list[Message]:
        """The conversation, as a chat server takes it."""
        plain = {"system": system, "assistant": assistant}
        return [
            user(*parts) if role == "user" else plain[role](str(parts[0])) for role, parts in self.conversation(view)
        ]

    def decision(self, reply: str, view: View) -> Decision:
        """A reply that cannot be read gives an error and no action."""
        reasoning, said = split_thought(reply)
        if view.observation.is_text:
            return Decision((parse_reply(said),), said, reasoning)
        if call := first_call(said, offered(view.observation.tools)):
            return Decision((parse_reply(said[call.start : call.end]),), said[: call.end], reasoning)
        try:
            return Decision(self.speech.read(said, view), said, reasoning)
        except ActionError as error:
            return Decision((), said, reasoning, str(error))
        except RecursionError:
            return Decision((), said, reasoning, "it is nested too deeply")

    def first_shown(self, view: View) -> int:
        return max(len(view.history) - self.window, 0)

    def opening(self, view: View) -> str:
        lines = [f"Task: {view.instruction}", f"You started at {quoted(screens(view)[0].url, 300)}."]
        if older := older_steps(view, self.first_shown(view)):
            lines += ["Earlier steps:", *older]
        return "\n".join(lines)

    def shorter(self, view: View) -> "Prompting | None":
        """For a context that is too small: half the window, and when there is none, half the page's text."""
        if view.observation.is_text:
            return replace(self, turns=turns // 2) if (turns := self._turns_shown(view)) > 1 else None
        if shown := min(self.window, len(view.history)):
            return replace(self, window=shown // 2)
        if self.text and (characters := min(self.page_characters, len(view.observation.text))) > _MIN_CHARACTERS:
            return replace(self, page_characters=characters // 2)
        return None


def split_thought(reply: str) -> tuple[str, str]:
    """What is in its <think> block, and the rest."""
    if not (thought := _THOUGHT.match(reply)):
        return "", reply.strip()
    return (thought[1] or thought[2] or "").strip(), reply[thought.end() :].strip()


def _said_text(actions: tuple[Action, ...]) -> str:
    return "\n".join(action.text for action in actions if isinstance(action, Say))


def _reply_in_history(decision: Decision) -> str:
    said = split_thought(decision.reply)[1]
    return (said if decision.actions else said[:_BAD_REPLY_SHOWN]) or "(nothing)"
