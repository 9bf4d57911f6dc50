"""Turns actions into the replies of a model that would have taken them."""

import json
import math
from dataclasses import replace

from weblica.agent.dialects.base import size_of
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


def written(prompting: Prompting, action: Action, seen: Observation) -> str:
    """A reply without notes. Raises ActionError if the dialect cannot say it, as none can a selector."""
    shown = _retargeted(action, seen, prompting.text)
    return f"Action: {_sentence(action, seen)}\n{prompting.speech.write(shown, size_of(seen))}"


class Demonstration:
    """Does each action as a model could: it scrolls to a selector's element, and spells out what the dialect lacks.

    What is done is what each reply reads as, so that the replies are known to work. The environment must have marks.
    """

    def __init__(self, env: AsyncWebEnv, prompting: Prompting, start: View) -> None:
        self._env, self._prompting = env, prompting
        self.view = start
        self.info: StepInfo = {}

    async def do(self, action: Action) -> None:
        """Raises ActionError if it cannot be shown."""
        spot = None
        if isinstance(action, Drag) and action.to.selector:
            await self._reach(action.to.selector)
        if isinstance(action, Target) and action.selector:
            spot = await self._reach(action.selector)
            stays = spot.focused and isinstance(action, Type | Press)
            action = action.model_copy(update=_NO_TARGET | ({} if stays else {"x": spot.x, "y": spot.y}))
        if isinstance(action, Drag) and action.to.selector:
            if not isinstance(end := await locate_in(self._env, action.to.selector), Spot):
                raise ActionError("the two ends of a drag are not on one screen")
            action = action.model_copy(update={"to": Target(x=end.x, y=end.y)})
        if isinstance(action, Select) and spot:  # a model sees labels, not values
            action = action.model_copy(update={"value": spot.labels.get(action.value, action.value)})
        if self._prompting.speech.compound or not isinstance(action, Fill | Type | Press | Select):
            await self._say(action)
        else:
            await self._spell_out(action, empty=bool(spot and spot.empty))

    async def _spell_out(self, action: Fill | Type | Press | Select, empty: bool) -> None:
        if action.has_target:
            await self._say(Click(x=action.x, y=action.y, element=action.element))
        match action:
            case Select():
                await self.do(Click(selector=f"weblica-list >> text={json.dumps(action.value, ensure_ascii=False)}"))
            case Fill():
                if not empty:
                    await self._say(Press(key="Control+a"))
                await self._say(Type(text=action.text) if action.text else Press(key="Backspace"))
            case _:
                await self._say(action.model_copy(update=_NO_TARGET))

    async def _reach(self, selector: str) -> Spot:
        for _ in range(MAX_SCROLLS):
            if isinstance(found := await locate_in(self._env, selector), Spot):
                return found
            before = self.view.observation.screenshot
            await self._say(found)
            if self.view.observation.screenshot == before and await locate_in(self._env, selector) == found:
                break
        raise ActionError(f"scrolling does not bring {selector!r} into view")

    async def _say(self, action: Action) -> None:
        view = self.view
        decision = self._prompting.decision(written(self._prompting, action, view.observation), view)
        if decision.error:
            raise ActionError(decision.error)
        [read] = decision.actions
        seen, *_, self.info = await self._env.step(read)
        if self.info["env_error"]:
            raise EnvError(self.info["env_error"])
        if self.info["error"]:
            raise ActionError(self.info["error"])
        self.view = replace(view, observation=seen, history=(*view.history, Past(view.observation, decision, None)))


def _retargeted(action: Action, seen: Observation, text: bool) -> Action:
    """With targets as the model would give them."""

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
    """Any control in a box will do for scrolling it."""
    point = target.x or 0, target.y or 0
    return min(seen.marks or (), key=lambda mark: math.dist(point, _middle(mark)), default=None)


def _middle(mark: Mark) -> tuple[int, int]:
    return mark.x + mark.width // 2, mark.y + mark.height // 2


def _sentence(action: Action, seen: Observation) -> str:
    mark = _mark_at(action, seen) if isinstance(action, Target) else None
    name = _words(mark.name) if mark and mark.name else ""
    match action:
        case Scroll():
            return f"Scroll {action.direction}."
        case Fill() | Type():
            return f"Type {_words(action.text)}{f' into {name}' * bool(name)}."
        case Select():
            return f"Choose {_words(action.value)}."
        case Press():
            return f"Press {_words(action.key)}."
        case Upload():
            return f"Upload {_words(action.name)}."
        case Goto():
            return f"Open {_words(action.url or action.path or '')}."
        case Stop():
            return "Give the answer." if action.answer else "Finish."
    return f"{action.do.capitalize()} {name}".strip() + "."


def _words(text: str) -> str:
    """Quoted, and with nothing that could be read as an action."""
    plain = " ".join(text.translate(dict.fromkeys(map(ord, '<>{}"'), " ")).split())
    return f'"{plain[:60]}{"..." * (len(plain) > 60)}"'
