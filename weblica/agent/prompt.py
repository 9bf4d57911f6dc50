"""From a view to a prompt, and from a reply to a decision. Whatever comes from a page is quoted.

These are pure, so a trainer can use them without a server.
"""

import json
import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from weblica.agent.dialects.base import Dialect, prompt, screenshot_size
from weblica.agent.dialects.native import Native
from weblica.agent.dialects.qwen import Qwen3VL, Qwen35
from weblica.agent.policy import Decision, View
from weblica.core.actions import Say, Scroll, action_json, parse_reply
from weblica.core.errors import ActionError, InputError
from weblica.core.observation import Observation
from weblica.env.tools.calls import first_call, offered_tags
from weblica.llm import Message, assistant, system, user

OPENAI = "openai"
CHAT_DIALECTS: dict[str, type[Dialect]] = {"weblica": Native, "qwen3-vl": Qwen3VL, "qwen3.5": Qwen35}

MAX_MARKS = 200

_SENTENCE = re.compile(r"^[ *#]*Action\**:\** *(\S.*)", re.MULTILINE)
_MIN_CHARACTERS = 1000
_BAD_REPLY_SHOWN = 2000
# A chat template may have opened the block. What follows its end tells that from a tag quoted in a string.
_THINK_BLOCK = re.compile(
    r'\s*<think>(.*?)(?:</think>|\Z)|(.*?)</think>(?= *(?:\n|<tool_call>|\{\s*"|[A-Z]\w+:))(?![^<]*</parameter>)',
    re.DOTALL,
)


class ChatMessage(NamedTuple):
    """A chat message, with its images still as PNG bytes."""

    role: Literal["system", "user", "assistant"]
    parts: tuple[str | bytes, ...]


@dataclass(frozen=True)
class Prompting:
    """How a view becomes a conversation, and a free-form reply a decision."""

    dialect: str = "weblica"
    text: bool = False
    """The model reads the page's text and its numbered controls, and gets no screenshot."""
    window: int = 4
    """How many earlier screens and replies it sees. Each older step is one line."""
    memory: bool = True
    """Ask the model to keep notes in its replies."""
    page_characters: int = 8000
    """How much of a page's text is shown at once."""
    turns: int | None = None
    """In a text environment, how many earlier turns it sees after the first observation. None is all."""
    step_budget: bool = False
    """Tell the model how many steps it has on the web. Trainers leave it off, as their checkpoints never saw it."""

    def __post_init__(self) -> None:
        if self.dialect not in (*CHAT_DIALECTS, OPENAI):
            raise InputError(f"There is no dialect {self.dialect!r}. Give {', '.join(CHAT_DIALECTS)} or {OPENAI}.")
        if self.dialect == OPENAI and self.text:
            raise InputError("OpenAI's computer use works on screenshots. For text, choose the dialect weblica.")
        if self.window < 0 or self.page_characters < 1:
            raise InputError("The window must be 0 steps or more, and the page's text 1 character or more.")

    @cached_property
    def chat_dialect(self) -> Dialect:
        if self.dialect == OPENAI:
            raise InputError(f"The dialect {OPENAI} has no chat form. Choose one of {', '.join(CHAT_DIALECTS)}.")
        return CHAT_DIALECTS[self.dialect](self.text)

    def conversation(self, view: View) -> list[ChatMessage]:
        """The system prompt, then each recent screen with its reply, and last the current screen."""
        if view.observation.is_text:
            return self._text_conversation(view)
        rules = prompt(
            "system.txt",
            sight="its numbered controls and its text" if self.text else "a screenshot",
            manual=self.chat_dialect.manual(screenshot_size(view.observation)),
            memory=prompt("memory.txt") + "\n" if self.memory else "",
        )
        if tools := view.observation.tools:
            rules += "\n\n" + prompt("tools.txt", tools=tools)
        messages = [ChatMessage("system", (rules,))]
        first = self.first_shown(view)
        for step, observation in enumerate(screens(view)[first:], first):
            lines = [self.opening(view), ""] if step == first else []
            lines += [*error_lines(view, step), *tool_lines(observation)]
            lines.append(f"{self.step_line(view, step)} {page_line(observation)}")
            if self.text:
                messages.append(
                    ChatMessage("user", ("\n".join([*lines, page_as_text(view, step, self.page_characters)]),))
                )
            else:
                messages.append(ChatMessage("user", ("\n".join(lines), observation.screenshot)))
            if step < len(view.history):
                messages.append(ChatMessage("assistant", (_reply_in_history(view.history[step].decision),)))
        return messages

    def _text_conversation(self, view: View) -> list[ChatMessage]:
        """For a text environment: only observations and replies, since the first observation has the rules."""
        first, *later = screens(view)
        turns = list(zip(view.history, later, strict=True))
        messages = [ChatMessage("user", (first.text,))]
        for past, after in turns[len(turns) - self._turns_shown(view) :]:
            said = [action.text for action in past.decision.actions if isinstance(action, Say)]
            messages += [
                ChatMessage("assistant", ("\n".join(said) or _reply_in_history(past.decision),)),
                ChatMessage("user", (after.text if said else past.error or after.text,)),
            ]
        return messages

    def _turns_shown(self, view: View) -> int:
        return len(view.history) if self.turns is None else min(self.turns, len(view.history))

    def messages(self, view: View) -> list[Message]:
        """The conversation, as a chat server takes it."""
        plain = {"system": system, "assistant": assistant}
        return [
            user(*parts) if role == "user" else plain[role](str(parts[0])) for role, parts in self.conversation(view)
        ]

    def decision(self, reply: str, view: View) -> Decision:
        """Parses a reply. One that cannot be parsed gives an error and no action."""
        reasoning, said = split_thought(reply)
        if view.observation.is_text:
            return Decision((parse_reply(said),), said, reasoning)
        if call := first_call(said, offered_tags(view.observation.tools)):
            return Decision((parse_reply(said[call.start : call.end]),), said[: call.end], reasoning)
        try:
            return Decision(self.chat_dialect.parse(said, view), said, reasoning)
        except ActionError as error:
            return Decision((), said, reasoning, str(error))
        except RecursionError:
            return Decision((), said, reasoning, "it is nested too deeply")

    def first_shown(self, view: View) -> int:
        """The oldest step that is shown in full."""
        return max(len(view.history) - self.window, 0)

    def opening(self, view: View) -> str:
        """The task, and a line for each step that is older than the window."""
        lines = [f"Task: {view.instruction}", f"You started at {quoted(screens(view)[0].url, 300)}."]
        if self.step_budget:
            lines.append(f"Step limit: {_step_limit(view)}. Finishing is a step too, and without it the task fails.")
        if older := older_steps(view, self.first_shown(view)):
            lines += ["Earlier steps:", *older]
        return "\n".join(lines)

    def step_line(self, view: View, step: int) -> str:
        return f"Step {step + 1} of {_step_limit(view)}." if self.step_budget else f"Step {step + 1}."

    def shorter(self, view: View) -> "Prompting | None":
        """A prompting that needs less context: half the window, or with none left, half the page's text."""
        if view.observation.is_text:
            return replace(self, turns=turns // 2) if (turns := self._turns_shown(view)) > 1 else None
        if shown := min(self.window, len(view.history)):
            return replace(self, window=shown // 2)
        if self.text and (characters := min(self.page_characters, len(view.observation.text))) > _MIN_CHARACTERS:
            return replace(self, page_characters=characters // 2)
        return None


def split_thought(reply: str) -> tuple[str, str]:
    """Splits a reply into the text of its <think> block and the rest."""
    if not (thought := _THINK_BLOCK.match(reply)):
        return "", reply.strip()
    return (thought[1] or thought[2] or "").strip(), reply[thought.end() :].strip()


def _step_limit(view: View) -> int:
    return len(view.history) + view.steps_left


def _reply_in_history(decision: Decision) -> str:
    said = split_thought(decision.reply)[1]
    return (said if decision.actions else said[:_BAD_REPLY_SHOWN]) or "(nothing)"


def quoted(text: str, most: int = 200) -> str:
    """The start of an untrusted text, as a JSON string."""
    return json.dumps(_escape_tags(text[:most]), ensure_ascii=False)


def page_line(observation: Observation) -> str:
    return f"Page: {quoted(observation.title)} at {quoted(observation.url, 300)}"


def screens(view: View) -> list[Observation]:
    """All of the episode's observations: number n is the one on which step n is decided."""
    return [*(past.observation for past in view.history), view.observation]


def page_as_text(view: View, step: int, characters: int) -> str:
    """The controls on that step's screen, and a part of the page's text."""
    observation = screens(view)[step]
    marks = observation.marks or ()
    lines = ["Controls on the screen:" if marks else "There are no controls on the screen."]
    lines += [f"[{mark.number}] {_role(mark.role)} {quoted(mark.name, 120)}" for mark in marks[:MAX_MARKS]]
    if len(marks) > MAX_MARKS:
        lines.append(f"... and {len(marks) - MAX_MARKS} more")

    part, parts = _current_part(view, step, characters), _part_count(observation, characters)
    lines.append(
        f"Text of the page, part {part + 1} of {parts} (scroll for others):" if parts > 1 else "Text of the page:"
    )
    text = _escape_tags(observation.text[part * characters : (part + 1) * characters])
    return "\n".join([*lines, *(f"> {line}" for line in text.splitlines() if line.strip())])


def older_steps(view: View, steps: int) -> list[str]:
    """One line for each of the first `steps`."""
    lines = []
    for number, (past, after) in enumerate(zip(view.history[:steps], screens(view)[1:], strict=False), 1):
        sentence = _SENTENCE.search(past.decision.reply)
        action = sentence[1] if sentence else "".join(json.dumps(action_json(one)) for one in past.decision.actions[:1])
        if past.error:
            outcome = f"Error: {quoted(past.error)}"
        elif after.tool_output is not None:
            outcome = f"The tool gave {quoted(after.tool_output, 400)}"
        else:
            outcome = "The page changed." if past.observation.screenshot != after.screenshot else "Nothing changed."
        title = quoted(past.observation.title, 80)
        lines.append(f"{number}. On {title}: {_escape_tags(action[:200].strip()) or '-'} {outcome}")
    return lines


def error_lines(view: View, step: int) -> list[str]:
    """What went wrong in the step before, if anything."""
    if not step or not (past := view.history[step - 1]).error:
        return []
    what = "Your last action failed" if past.decision.actions else "Nothing was done, as your last reply was not valid"
    return [f"{what}: {quoted(past.error, 600)}"]


def tool_lines(observation: Observation) -> list[str]:
    if observation.tool_output is None:
        return []
    return ["The tool gave:", *(f"> {line}" for line in _escape_tags(observation.tool_output).splitlines())]


def _escape_tags(text: str) -> str:
    """Escapes tags such as <|im_end|> and <tool_call>, which would become special tokens of the chat template."""
    return re.sub(r"<(?=[^\s\d=])", "&lt;", text)


def _role(role: str) -> str:
    return role if re.fullmatch(r"[a-z]{1,20}", role) else "control"


def _part_count(observation: Observation, characters: int) -> int:
    return max(math.ceil(len(observation.text) / characters), 1)


def _current_part(view: View, step: int, characters: int) -> int:
    """Which part of a long text to show. Each scroll turns to the next or the one before, so that all can be read."""
    part = 0
    for past, after in zip(view.history[:step], screens(view)[1:], strict=False):
        directions = [action.direction for action in past.decision.actions if isinstance(action, Scroll)]
        part += directions.count("down") - directions.count("up")
        part = min(max(part, 0), _part_count(after, characters) - 1) if after.url == past.observation.url else 0
    return part
