"""For a model that is too small to write an action: it chooses among the valid ones, each by a short label.

The prompt is a log that only grows, so each step costs a few new tokens. The options are not in it: they constrain the
reply. They come from what an agent sees, and nothing else. A label begins with its kind, and controls that the task
names have kinds of their own, so that the model can tell whether what it seeks is on the screen.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, count, islice, pairwise

from weblica.agent.policy import Decision, Past, View
from weblica.agent.prompt import ChatMessage, Prompting, screens
from weblica.core.actions import Action, Back, Click, Fill, Press, Say, Scroll, Select, Stop
from weblica.core.errors import ActionError
from weblica.core.observation import Mark, Observation

MAX_MARKS = MAX_ANSWERS = 200
STOP, ENTER = "stop", "enter"
NAMED = ("pick", "visit", "press")
"""The kinds of a control that the task quotes, of another link that it names, and of another such button."""

_FIELDS = ("textbox", "searchbox", "combobox")
_SEARCHING = {"search", "find"}
_ASKING = _SEARCHING | {"open", "show", "browse", "look", "read", "want", "need", "page", "results", "section"}
"""Tasks are phrased in these words, whatever they are about."""
_TITLE_PARTS = re.compile(r" [|·–—-] ")
_QUOTED = re.compile(r'"([^"]+)"|“([^”]+)”|(?<!\w)\'([^\']+)\'(?!\w)')
_NAME = re.compile(r"(?<=[\w,:] )[A-Z\d][\w.@/-]*\w(?: [A-Z\d][\w.@/-]*\w)*")
_QUESTION = re.compile(
    r"\?|\b(?:answer|reply|report|tell|say|give|state|name|know|find out|what|which|how)\b", re.IGNORECASE
)
_PROPER = re.compile(r"(?<=\w )[A-Z][a-z]+")
_PAIR = re.compile(r"([^\t:]{2,40})(?:\t|: )\s*([^\t]{1,40}?)\.?")
_FIGURE = re.compile(r"((?:[a-z]+ ){1,3})(?:is|was|of) (\S*\d(?:[^.,;]|[.,] ?\d){0,30})", re.IGNORECASE)


@dataclass(frozen=True)
class ConstrainedPrompting:
    """How a view becomes a conversation, and the replies among which the model then chooses."""

    text: bool = True
    """If false, the model also sees the current screenshot."""
    window: int = 30

    def conversation(self, view: View) -> list[ChatMessage]:
        """On the web, the last message is the assistant's log of steps, which the reply continues."""
        if view.observation.is_text:
            return Prompting(turns=self.window).conversation(view)
        steps = list(zip(view.history, screens(view)[1:], strict=True))[max(len(view.history) - self.window, 0) :]
        log = "Start" + "".join(f" {past.decision.reply}\n{_outcome(past, after)}" for past, after in steps)
        shown = (view.instruction,) if self.text else (view.instruction, view.observation.screenshot)
        return [ChatMessage("user", shown), ChatMessage("assistant", (log,))]

    def replies(self, view: View) -> dict[str, Decision]:
        """The decision that each option stands for, by the text that the model would write."""
        space = "" if view.observation.is_text else " "
        return {space + label: Decision((action,), label) for label, action in options(view).items()}

    def shorter(self, view: View) -> "ConstrainedPrompting | None":
        return replace(self, window=shown // 2) if (shown := min(self.window, len(view.history))) else None


def _outcome(past: Past, after: Observation) -> str:
    """A step's result in the log. Its last word gives the kind of result, which a small model learns to heed first."""
    before = past.observation
    if not past.error and any(isinstance(action, Fill) for action in past.decision.actions):
        return "Written"
    if past.error or alike(before, after):
        return "Nothing"
    if (before.url, before.title) == (after.url, after.title):
        return "Changed" if past.decision.reply.startswith(NAMED) else "Shown"
    return "There" if past.decision.reply.startswith("pick") else f"At {plain(title_parts(after)[0], 6)}\nNew"


def as_choice(view: View, action: Action) -> Decision:
    """The option that does the labels as an action whose target is a mark. Raises ActionError if there is none."""
    available = options(view)
    marks = view.observation.marks or ()
    links: dict[Action, object] = {Click(element=one.number): (plain(one.name), one.url) for one in marks if one.url}
    labels = [label for label, option in available.items() if links.get(option, option) == links.get(action, action)]
    if isinstance(action, Stop) and action.answer:
        containing = [
            label for label, one in available.items() if isinstance(one, Stop) and action.answer in (one.answer or "")
        ]
        labels = sorted(
            labels or containing, key=lambda label: -len(words(label.partition(":")[0]) & words(view.instruction))
        )
    if not labels:
        raise ActionError(f"its {action.do} is not among the options")
    return Decision((available[labels[0]],), labels[0])


def options(view: View) -> dict[str, Action]:
    """The valid actions by label, less those already tried on this screen. A text environment lists its own."""
    if view.observation.is_text:
        return {choice: Say(text=choice) for choice in view.observation.choices}
    found: dict[str, Action] = {STOP: Stop()}
    for label, action in chain(_moves(view), _controls(view), islice(_answers(view), MAX_ANSWERS)):
        names = chain([label], (f"{label} {number}" for number in count(2)))
        found[next(name for name in names if found.get(name, action) == action)] = action
    tried = {past.decision.reply for past in view.history if alike(past.observation, view.observation)}
    return {label: action for label, action in found.items() if label not in tried}


def alike(one: Observation, other: Observation) -> bool:
    """Whether two screens are the same to an agent that gets no screenshots."""
    return (one.url, one.marks, one.text) == (other.url, other.marks, other.text)


def phrases(instruction: str) -> list[str]:
    """What might be typed: the task's quotations, or else its names and numbers, or else the whole task."""
    return list(dict.fromkeys(_quoted(instruction) or _NAME.findall(instruction) or [instruction]))


def plain(text: str, most_words: int = 8) -> str:
    """A text shortened for a label, with no double quotes."""
    text = " ".join(text.replace('"', " ").split()[:most_words])[:80]
    return text.capitalize() if text.isupper() and text.replace(" ", "").isalpha() else text  # a style sheet's capitals


def words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.lower())) - {"the", "and", "for", "its"}


def title_parts(observation: Observation) -> list[str]:
    """The title, split at its separators. As a rule the page's name comes first, and the site's last."""
    return _TITLE_PARTS.split(observation.title)


def _quoted(instruction: str) -> list[str]:
    return ["".join(groups) for groups in _QUOTED.findall(instruction)]


def _moves(view: View) -> Iterator[tuple[str, Action]]:
    done = [action for past in view.history for action in past.decision.actions]
    yield "scroll down", Scroll()
    if any(isinstance(action, Scroll) for action in done):
        yield "scroll up", Scroll(direction="up")
    if any(past.observation.url != view.observation.url for past in view.history):
        yield "back", Back()
    if isinstance(_last_action(view), Fill):
        yield ENTER, Press(key="Enter")


def _last_action(view: View) -> Action | None:
    return next((action for past in view.history[-1:] for action in past.decision.actions[-1:]), None)


def _controls(view: View) -> Iterator[tuple[str, Action]]:
    """The options on the screen's controls, but for links to this page, repeated links, and the field just filled."""
    marks = (view.observation.marks or ())[:MAX_MARKS]
    here = view.observation.url
    sought, to_type = _sought(view), _to_type(view)
    quoted = [words(phrase) for phrase in _quoted(view.instruction)]
    followed = [past.decision.reply for past in view.history if past.decision.reply.startswith(NAMED)]
    fields = sum(map(_is_field, marks))
    links = set()
    for mark in marks:
        name = plain(mark.name) or mark.role
        if mark.url and ((name, mark.url) in links or (mark.url == here and "#" not in here)):
            continue
        links.add((name, mark.url))
        for choice in mark.choices:
            if _is_named(choice, sought):
                yield f'choose "{plain(choice)}" in "{name}"', Select(element=mark.number, value=choice)
        if _is_field(mark):
            last = _last_action(view)
            where = f' into "{name}"' if fields > 1 else ""
            for text in [] if isinstance(last, Fill) and last.element == mark.number else to_type:
                yield f'type "{plain(text)}"{where}', Fill(element=mark.number, text=text)
        elif to_type and not fields and words(mark.name) & _SEARCHING:
            yield f'search "{name}"', Click(element=mark.number)
        elif not mark.choices:
            yield f'{_kind(mark, view, sought, quoted, followed)} "{name}"', Click(element=mark.number)


def _is_field(mark: Mark) -> bool:
    return mark.role in _FIELDS and not mark.choices


def _to_type(view: View) -> list[str]:
    """The phrases left to type: those that were neither typed yet nor reached by a link."""
    done = [past.decision for past in view.history if not past.error]
    typed = {action.text for one in done for action in one.actions if isinstance(action, Fill)}
    reached = [words(one.reply) for one in done if one.reply.startswith(NAMED)]
    left = [text for text in phrases(view.instruction) if text not in typed]
    return [text for text in left if not any(words(text) and words(text) <= label for label in reached)]


def _sought(view: View) -> set[str]:
    """The task's words, without those that it is phrased in and the site's name."""
    _, *site = title_parts(view.observation)
    return words(view.instruction.replace(site[-1], " ") if site and site[-1] else view.instruction) - _ASKING


def _kind(mark: Mark, view: View, sought: set[str], quoted: list[set[str]], followed: list[str]) -> str:
    """The first word of a click's label. A link once followed, or a button just pressed, is an ordinary "click"."""
    if mark.url and any(label.endswith(f' "{plain(mark.name)}"') for label in followed):
        return "click"
    if _last_action(view) == Click(element=mark.number) and view.history[-1].observation.url == view.observation.url:
        return "click"
    own = words(mark.name)
    if any(part and (part == own or (len(part) > 1 and part <= own)) for part in quoted):
        return "pick"
    if _is_named(mark.name, sought):
        return "visit" if mark.url else "press"
    return "click"


def _is_named(name: str, sought: set[str]) -> bool:
    """Whether each word of a name begins one of the task's, as "Pin" does "pinned"."""
    own = words(name)
    return bool(own) and all(any(word.startswith(part) for word in sought) for part in own)


def _answers(view: View) -> Iterator[tuple[str, Action]]:
    """If the task is a question: each short value on the page whose name is mostly the task's words, names aside."""
    if not _QUESTION.search(_QUOTED.sub("x", view.instruction)):
        return
    seen = view.observation
    asked = words(_PROPER.sub(" ", _QUOTED.sub("x", view.instruction))) - _ASKING
    asked |= {word for phrase in _quoted(view.instruction) if len(words(phrase)) == 1 for word in words(phrase)}
    lines = [line.strip() for line in seen.text.splitlines() if line.strip()]
    listed = {choice for mark in seen.marks or () for choice in mark.choices}
    controls = listed | {mark.name for mark in seen.marks or ()}
    for line, following in pairwise([*lines, ""]):
        if pair := _PAIR.fullmatch(line):
            named = [] if line in listed else [(pair[1], pair[2])]
        elif len(line) > 40:
            named = _FIGURE.findall(line)
        else:
            named = (
                [(line, following)] if 0 < len(following) <= 40 and line[0].isalpha() and line not in controls else []
            )
        for name, value in named:
            if 2 * len(words(name) & asked) > len(words(name)):
                yield f"answer {plain(name).lower()}: {' '.join(value.split())}", Stop(answer=value.strip())
