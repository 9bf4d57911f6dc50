"""Condenses what a person does, key by key and notch by notch, into the steps of a flow."""

from typing import Any

from weblica.core.actions import Action, Back, Click, Drag, Fill, Scroll, Select, Type, parse_action
from weblica.core.errors import ActionError
from weblica.core.flow import Flow, Step


class Transcript:
    def __init__(self, screen_height: int) -> None:
        self._screen_height = screen_height
        self._actions: list[Action] = []
        self._leaving = 0

    def __len__(self) -> int:
        return len(self._actions)

    def flow(self, name: str) -> Flow:
        return Flow(name=name, steps=tuple(Step(action=action) for action in self._actions))

    def add(self, action: Action) -> int:
        """Returns its place, for `correct`."""
        self._actions += [*[Back()] * self._leaving, action]
        self._leaving = 0
        return len(self._actions) - 1

    def correct(self, place: int, action: Action) -> None:
        self._actions[place] = action

    def leave_tab(self, pages: int) -> None:
        """It counts only if the person goes on, since closing the window closes its tabs one by one too."""
        self._leaving += pages

    def add_event(self, seen: dict[str, Any]) -> None:
        """Takes an action from the page script. Text always comes as the field's whole content."""
        try:
            action = parse_action(seen)
        except ActionError:
            return
        last = self._actions[-1] if self._actions else None
        match last, action:
            case Fill() | Type(), Fill() | Type() if last.selector == action.selector:
                self._actions[-1] = action
            case Select(), Select() if last.selector == action.selector:
                self._actions[-1] = action
            case _, Type() if len(action.text) > 1:  # the rest of it is in the field already
                self.add(Fill(selector=action.selector, text=action.text))
            case Scroll(), Scroll() if self._continues(last, action):
                self._actions[-1] = last.model_copy(update={"amount": (last.amount or 0) + (action.amount or 0)})
            case Click(), Click(count=2) if self._actions[-2:] == [last, last]:
                self._actions[-2:] = [last.model_copy(update={"count": 2})]
            case _, Click(count=2):
                pass  # its two clicks are steps already
            case Click(), Drag():
                self._actions[-1] = action
            case _:
                self.add(action)

    def _continues(self, last: Scroll, scroll: Scroll) -> bool:
        """At most a screen a step, so that replay passes by everything that loads when it comes into view."""
        total = (last.amount or 0) + (scroll.amount or 0)
        return (last.direction, last.selector) == (scroll.direction, scroll.selector) and total <= self._screen_height
