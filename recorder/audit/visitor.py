"""A seeded visitor, who follows links, searches, fills in forms and submits them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from pydantic import TypeAdapter, ValidationError

from weblica.browser import scripts
from weblica.core.actions import Action, Back, Click, Fill, Press, Select
from weblica.env.apps.screens import FIND_HISTORIES
from weblica.env.session import Session
from weblica.http.findings import History

WEIGHTS = {"link": 11, "query": 4, "write": 3, "button": 2}
"""How often each is chosen, of those that a page offers."""

_TEXTS = ("Please have another look", "Sent on Monday", "Thanks, that helps", "Second draft", "Weekly notes")
_VALUES = {"email": "visitor@example.com", "number": "2", "tel": "2025550123", "url": "https://example.com/"}
_TYPED = ("text", "search", "textarea", "password", *_VALUES)
_OFFERS = f"starts => ({scripts.source('offers', 'weblica.recorder.audit')}\n)({FIND_HISTORIES}(starts))"


@dataclass(frozen=True)
class _Control:
    selector: str
    label: str


@dataclass(frozen=True)
class _Field:
    selector: str
    name: str
    type: str
    is_required: bool
    is_empty: bool
    options: tuple[str, ...]


@dataclass(frozen=True)
class _Form:
    posts: bool
    fields: tuple[_Field, ...]
    buttons: tuple[_Control, ...] = ()


@dataclass(frozen=True)
class _Offers:
    """What offers.js finds. `fields` and `buttons` are those of no form."""

    links: tuple[_Control, ...] = ()
    forms: tuple[_Form, ...] = ()
    fields: tuple[_Field, ...] = ()
    buttons: tuple[_Control, ...] = ()


_OFFERS_JSON = TypeAdapter(_Offers)


@dataclass
class Visitor:
    """`account` has, by the fields' names, what a flow sent to sign in."""

    chance: Random
    account: Mapping[str, str]
    _titles: list[str] = field(default_factory=list)
    """The labels of the links that it has seen, which is what it searches for."""

    async def choose(self, session: Session, histories: Sequence[History]) -> list[Action]:
        """The actions of its next move on the page that the session shows."""
        try:
            offers = _OFFERS_JSON.validate_json(
                str(await session.page.call(_OFFERS, [each.start for each in histories]))
            )
        except ValidationError:  # the page is gone, or has replaced what the script needs
            offers = _Offers()
        self._titles += [link.label for link in offers.links if 0 < len(link.label) <= 60 and "\n" not in link.label]
        forms = [*offers.forms, *(_Form(False, (each,)) for each in offers.fields)]
        moves: dict[str, list[list[Action]]] = {
            "link": [[Click(selector=link.selector)] for link in offers.links],
            "query": [self._query(form) for form in forms if not form.posts],
            "write": [self._write(form) for form in forms if form.posts],
            "button": [[Click(selector=button.selector)] for button in offers.buttons],
        }
        offered = {kind: [*filter(None, listed)] for kind, listed in moves.items() if any(listed)}
        if not offered:
            return [Back()]
        [kind] = self.chance.choices([*offered], [WEIGHTS[kind] for kind in offered])
        return self.chance.choice(offered[kind])

    def _query(self, form: _Form) -> list[Action]:
        """Changes one field of a form that only asks."""
        if any(each.type == "password" for each in form.fields):  # a script sends it
            return self._write(form)
        usable = [each for each in form.fields if each.type in (*_TYPED, "checkbox", "radio") or each.options]
        if not usable:
            return []
        chosen = self.chance.choice(usable)
        if chosen.type in _TYPED:
            title = self.chance.choice(self._titles or _TEXTS)
            words = self.chance.choice([title, self.chance.choice(title.split())])
            return [Fill(selector=chosen.selector, text=_VALUES.get(chosen.type, words)), Press(key="Enter")]
        return [self._change(chosen), *(Click(selector=button.selector) for button in form.buttons[:1])]

    def _write(self, form: _Form) -> list[Action]:
        """Fills in what is empty and needed, and some of the rest."""
        signs_in = any(each.type == "password" for each in form.fields)
        actions: list[Action] = []
        for each in form.fields:
            if signs_in and each.type in _TYPED and each.name in self.account:
                actions.append(Fill(selector=each.selector, text=self.account[each.name]))
            elif each.is_empty and (each.is_required or self.chance.random() < 0.5):
                if each.type in _TYPED:
                    actions.append(
                        Fill(selector=each.selector, text=_VALUES.get(each.type) or self.chance.choice(_TEXTS))
                    )
                elif each.options:
                    actions.append(self._change(each))
        if form.buttons:
            return [*actions, Click(selector=self.chance.choice(form.buttons).selector)]
        return [*actions, Press(key="Enter")] if actions else []

    def _change(self, chosen: _Field) -> Action:
        if chosen.options:
            return Select(selector=chosen.selector, value=self.chance.choice(chosen.options))
        return Click(selector=chosen.selector)
