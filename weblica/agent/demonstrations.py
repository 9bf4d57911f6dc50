"""Turns actions into the replies of a model that would have taken them."""

import json
import math
from dataclasses import dataclass, field, replace

from weblica.agent.dialects.base import screenshot_size
from weblica.agent.policy import Past, View
from weblica.agent.prompt import Prompting
from weblica.browser.locate import Spot
from weblica.core.actions import Action, Click, Drag, Fill, Goto, Press, Scroll, Select, Stop, Target, Type, Upload
from weblica.core.errors import ActionError, EnvError
from weblica.core.observation import Mark, Observation
from weblica.core.step_info import StepInfo
from weblica.env.web.env import AsyncWebEnv, locate_in

MAX_SCROLLS = 40

_NO_TARGET = dict.fromkeys(Target.model_fields)


def reply_for(prompting: Prompting, action: Action, seen: Observation) -> str:
    """The reply, without notes, that takes an action. Raises ActionError for a selector, or what the dialect lacks."""
    shown = _retargeted(action, seen, prompting.text)
    return f"Action: {_sentence(action, seen)}\n{prompting.chat_dialect.write(shown, screenshot_size(seen))}"


@dataclass
class Demonstration:
    """Takes each action as a model could: it scrolls to a selector's element, and breaks up what the dialect lacks.

    Each reply is parsed, and the parsed action is the one taken, so the replies are known to work. `env` needs marks.
    """

    env: AsyncWebEnv
    prompting: Prompting
    view: View
    """The episode so far."""
    info: StepInfo = field(default_factory=StepInfo)
    """That of the last step."""

    async def do(self, action: Action) -> None:
        """Takes an action, in as many steps as a model would need. Raises ActionError if no model could."""
        spot = None
        if isinstance(action, Drag) and action.to.selector:
            await self._scroll_to(action.to.selector)
        if isinstance(action, Target) and action.selector:
            spot = await self._scroll_to(action.selector)
            is_focused = spot.focused and isinstance(action, Type | Press)
            action = action.model_copy(update=_NO_TARGET | ({} if is_focused else {"x": spot.x, "y": spot.y}))
        if isinstance(action, Drag) and action.to.selector:
            if not isinstance(end := await locate_in(self.env, action.to.selector), Spot):
                raise ActionError("the two ends of a drag are not on one screen")
            action = action.model_copy(update={"to": Target(x=end.x, y=end.y)})
        if isinstance(action, Select) and spot:  # a model sees labels, not values
            action = action.model_copy(update={"value": spot.labels.get(action.value, action.value)})
        if self.prompting.chat_dialect.compound or not isinstance(action, Fill | Type | Press | Select):
            await self._step(action)
        else:
            await self._in_simple_steps(action, empty=bool(spot and spot.empty))

    async def _in_simple_steps(self, action: Fill | Type | Press | Select, empty: bool) -> None:
        if action.has_target:
            await self._step(Click(x=action.x, y=action.y, element=action.element))
        match action:
            case Select():
                label = json.dumps(action.value, ensure_ascii=False)
                await self.do(Click(selector=f":is(weblica-list, [role=listbox]) >> text={label}"))
            case Fill():
                if not empty:
                    await self._step(Press(key="Control+a"))
                await self._step(Type(text=action.text) if action.text else Press(key="Backspace"))
            case _:
                await self._step(action.model_copy(update=_NO_TARGET))

    async def _scroll_to(self, selector: str) -> Spot:
        for _ in range(MAX_SCROLLS):
            if isinstance(found := await locate_in(self.env, selector), Spot):
                return found
            before = self.view.observation.screenshot
            await self._step(found)
            if self.view.observation.screenshot == before and await locate_in(self.env, selector) == found:
                break
        raise ActionError(f"scrolling does not bring {selector!r} into view")

    async def _step(self, action: Action) -> None:
        view = self.view
        decision = self.prompting.decision(reply_for(self.prompting, action, view.observation), view)
        if decision.error:
            raise ActionError(decision.error)
        [parsed] = decision.actions
        seen, *_, self.info = await self.env.step(parsed)
        if self.info["env_error"]:
            raise EnvError(self.info["env_error"])
        if self.info["error"]:
            raise ActionError(self.info["error"])
        self.view = replace(view, observation=seen, history=(*view.history, Past(view.observation, decision, None)))


def _retargeted(action: Action, seen: Observation, text: bool) -> Action:
    """The action with its targets as the model would give them: marks for a text model, and otherwise positions."""

    def place(target: Target) -> dict[str, object]:
        if target.selector:
            raise ActionError("a model cannot give a selector")
        if not target.has_target or (not text and target.element is None):
            return {}
        if not (mark := _mark_at(target, seen) or (_nearest(target, seen) if isinstance(target, Scroll) else None)):
            raise ActionError("its target is not among the numbered controls")
        x, y = _middle(mark)
        return _NO_TARGET | ({"element": mark.number} if text else {"x": x, "y": y})

    if isinstance(action, Drag):
        action = action.model_copy(update={"to": action.to.model_copy(update=place(action.to))})
    return action.model_copy(update=place(action)) if isinstance(action, Target) else action


def _mark_at(target: Target, seen: Observation) -> Mark | None:
    def holds(mark: Mark) -> bool:
        if target.x is None or target.y is None:
            return mark.number == target.element
        return 0 <= target.x - mark.x <= mark.width and 0 <= target.y - mark.y <= mark.height

    return min(filter(holds, seen.marks or ()), key=lambda mark: mark.width * mark.height, default=None)


def _nearest(target: Target, seen: Observation) -> Mark | None:
    """The mark nearest to a position. To scroll a box, any control in it will do."""
    point = target.x or 0, target.y or 0
    return min(seen.marks or (), key=lambda mark: math.dist(point, _middle(mark)), default=None)


def _middle(mark: Mark) -> tuple[int, int]:
    return mark.x + mark.width // 2, mark.y + mark.height // 2


def _sentence(action: Action, seen: Observation) -> str:
    mark = _mark_at(action, seen) if isinstance(action, Target) else None
    name = _quoted(mark.name) if mark and mark.name else ""
    match action:
        case Scroll():
            return f"Scroll {action.direction}."
        case Fill() | Type():
            return f"Type {_quoted(action.text)} into {name}." if name else f"Type {_quoted(action.text)}."
        case Select():
            return f"Choose {_quoted(action.value)}."
        case Press():
            return f"Press {_quoted(action.key)}."
        case Upload():
            return f"Upload {_quoted(action.name)}."
        case Goto():
            return f"Open {_quoted(action.url or action.path or '')}."
        case Stop():
            return "Give the answer." if action.answer else "Finish."
    return f"{action.do.capitalize()} {name}".strip() + "."


def _quoted(text: str) -> str:
    """The start of a text in quotes, with nothing in it that could be parsed as an action."""
    plain = " ".join(text.translate(dict.fromkeys(map(ord, '<>{}"'), " ")).split())
    return f'"{plain[:60]}..."' if len(plain) > 60 else f'"{plain}"'
