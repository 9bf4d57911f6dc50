"""Stand-ins for passwords, and their substitution in texts, typed actions, models and observations.

A *plain* password, such as `admin`, could be any text's word. It is replaced only where something shows it to be one.
"""

import os
import random
import re
import string
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, TypeVar

from pydantic import BaseModel

from weblica.core.actions import Action, Fill, Press, Type
from weblica.core.observation import Observation
from weblica.env.web.password_fields import typed_text
from weblica.http.spellings import spellings, to_text
from weblica.snapshots.redaction import Given, Mask
from weblica.snapshots.redaction.secrecy import is_word, names_password, names_user

_KINDS = (string.digits, string.ascii_lowercase, string.ascii_uppercase)
_SYMBOLS = "!@#$%^&*"
"""The symbols that sites ask a new password to have."""
_EMAIL = re.compile(r"[\w.+-]+@[\w-]+\.[\w.]+")
_WORD = re.compile(r"[^\W_]+")
_LABEL_CHARACTERS = 40
Change = Callable[[str], str]
Model = TypeVar("Model", bound=BaseModel)

_OURS = frozenset("id snapshot env parent proof hash do kind type match area button direction outcome by".split())  # noqa: SIM905
"""Fields that are never redacted: ids, and choices among Weblica's own words."""


class StandIns(dict[str, str]):
    """A random stand-in for each password. It is as long as the password, so that a field shows as many dots.

    It has as many digits, capitals and symbols, in another order, so that a page rates it alike. Two stand-ins share a
    prefix exactly as long as their passwords do. So a password can be typed in pieces, be corrected, and be confirmed
    rightly or wrongly. Nothing else of a password goes into its stand-in, so none can confirm a guess.
    """

    def add(self, passwords: Iterable[str]) -> None:
        for password in sorted(set(passwords) - self.keys(), key=len, reverse=True):
            self[password] = self._draw(password)

    def _draw(self, password: str) -> str:
        shared = {known: len(os.path.commonprefix([known, password])) for known in self}
        size = max(shared.values(), default=0)
        nearest = [self[known] for known in shared if shared[known] == size]
        start = nearest[0][:size] if nearest else ""
        taken = {stand_in[size : size + 1] for stand_in in nearest}

        rng = random.SystemRandom()
        alphabets = rng.sample([_alphabet(character) for character in password[size:]], len(password) - size)
        rest: list[str] = []
        for alphabet, real in zip(alphabets, password[size:], strict=True):
            avoided = set() if rest else {real, *taken}
            rest.append(rng.choice(sorted(set(alphabet) - avoided) or sorted(set(alphabet) - {real})))
        return start + "".join(rest)


def _alphabet(character: str) -> str:
    if character in _SYMBOLS:
        return "!*"
    if character > "\uffff":  # a page counts such a character twice
        return "\U0001f600\U0001f601"
    other = string.ascii_lowercase if character.isalnum() else "-_"
    return next((kind for kind in _KINDS if character in kind), other)


class TextRedactor:
    """Replaces secrets in a text: passwords by their `stand_ins`, and all others as the mask `given` does."""

    def __init__(self, stand_ins: Mapping[str, str], given: Mask) -> None:
        self.stand_ins = dict(stand_ins)
        self._given = given
        self._plain = [password for password in sorted(stand_ins, key=len, reverse=True) if is_plain(password)]
        masked = tuple(password for password in stand_ins if is_word(password) or not is_plain(password))
        self._typed = Mask(Given(passwords=masked), stand_ins=stand_ins)

    def exact(self, text: str) -> str:
        """Replaces only what can be nothing but a secret."""
        return self._given.text(self._typed.text(text) if self.stand_ins else text)

    def prose(self, text: str, anywhere: Collection[str] = ()) -> str:
        """Also replaces a plain password after a word for "password", and those of `anywhere` as whole words."""
        text = self.exact(text)
        for password in self._plain:
            if password in anywhere:
                for old, new in spellings(password, self.stand_ins[password]).items():
                    text = _replace_word(text, to_text(old), to_text(new), labelled=False)
            else:
                text = _replace_word(text, password, self.stand_ins[password], labelled=True)
        return text

    def may_change(self, text: str) -> bool:
        """A quick test of whether redaction could change the text. It errs toward yes."""
        return self.exact(text) != text or any(password in text for password in self._plain)


def is_plain(password: str) -> bool:
    """Whether a site or a task could have it by chance, as when an agent types a name into the wrong field."""
    words = (word.strip(".,") for word in password.split())
    return all(is_word(word) or _EMAIL.fullmatch(word) for word in words)


def has_word(text: str, word: str) -> bool:
    return word in text and bool(_as_word(word).search(text))


def has_labelled(text: str, password: str) -> bool:
    return _replace_word(text, password, "", labelled=True) != text


def speaks_of_password(text: str) -> bool:
    return any(names_password(word) for word in _WORD.findall(text))


def in_reply(reply: str, typed: str, stand_in: str) -> str:
    """Replaces `typed` in a model's reply, except where it is a key or a number of the JSON, or an id in a selector."""

    def swap(found: re.Match[str]) -> str:
        before = reply[max(0, found.start() - 8) : found.start()].rstrip()
        after = reply[found.end() :][:8].lstrip()
        is_number = typed.isdigit() and before.endswith((":", "[", ",")) and after.startswith((",", "]", "}"))
        is_name = after.startswith('":') or before.endswith("#")
        return found[0] if is_number or is_name else forms[found[0]]

    forms = {to_text(old): to_text(new) for old, new in spellings(typed, stand_in).items()}
    return _as_word(*forms).sub(swap, reply)


def with_typed(action: Action, start: int, text: str) -> Action:
    """The action, typing `text` in place of as many characters from `start` on."""
    if isinstance(action, Press):
        return action.model_copy(update={"key": text})
    assert isinstance(action, Fill | Type)
    return action.model_copy(update={"text": action.text[:start] + text + action.text[start + len(text) :]})


def retyped(actions: Sequence[Action], old: str, new: str, every: bool = False) -> list[Action]:
    """The actions, typing `new` wherever consecutive ones typed `old`. The two must be equally long.

    A user name may be the same word as a plain password, and is typed first. So the first of several occurrences of a
    plain one stays, unless `every` is set.
    """
    texts = [typed_text(action) for action in actions]
    typed = "".join(texts)
    starts = list(accumulate(map(len, texts), initial=0))
    edges = {*starts, *(edge for found in re.finditer(r"[\t\r\n]", typed) for edge in found.span())}
    offsets = [offset for offset in sorted(edges) if typed.startswith(old, offset) and offset + len(old) in edges]
    if len(offsets) > 1 and is_plain(old) and not every:
        del offsets[0]
    changed = list(actions)
    for offset in offsets:
        for number, start in enumerate(starts[:-1]):
            first, last = max(offset, start), min(offset + len(old), starts[number + 1])
            if first < last:
                changed[number] = with_typed(changed[number], first - start, new[first - offset : last - offset])
    return changed


def _as_word(*words: str) -> re.Pattern[str]:
    """A pattern for these as whole words. Only ASCII letters and digits extend a word, as some scripts lack spaces."""
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.compile(rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(?:{choices})(?![A-Za-z0-9])")


def _replace_word(text: str, old: str, new: str, labelled: bool) -> str:
    """Replaces `old` as a whole word. With `labelled`, only after a word for "password"."""

    def swap(found: re.Match[str]) -> str:
        before = text[max(0, found.start() - _LABEL_CHARACTERS) : found.start()]
        return new if not labelled or _ends_with_label(before) else old

    return _as_word(old).sub(swap, text) if old in text else text


def _ends_with_label(text: str) -> bool:
    """Whether the text ends by announcing a password, as "the password is" and "Passwort:" do."""
    words = _WORD.findall(text.rpartition("\n")[2])[-2:]
    if words and names_user(words[-1]) and not names_password(words[-1]):
        return False
    return any(names_password(word) for word in words)


def map_model_texts(model: Model, change: Change) -> Model:
    """A copy of a task, action or verdict, with `change` applied to each text that could hold a secret."""
    changed = {name: _map_value(value, change) for name, value in model if name not in _OURS}
    return model.model_copy(update=changed)


def map_observation_texts(seen: Observation, change: Change) -> Observation:
    marks = seen.marks and tuple(
        replace(
            mark, name=change(mark.name), url=mark.url and change(mark.url), choices=_map_value(mark.choices, change)
        )
        for mark in seen.marks
    )
    words = {name: _map_value(getattr(seen, name), change) for name in ("url", "title", "text", "tree", "tool_output")}
    return replace(seen, marks=marks, **words)


def _map_value(value: Any, change: Change) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, BaseModel):
        return map_model_texts(value, change)
    if isinstance(value, tuple | list):
        return type(value)(_map_value(item, change) for item in value)
    if isinstance(value, dict):
        return {key: _map_entry(key, item, change) for key, item in value.items()}
    return value


def _map_entry(key: str, value: Any, change: Change) -> Any:
    """Passes a text to `change` together with its key, since `form.password` tells what a plain word is."""
    if isinstance(value, str) and (changed := change(f"{key}={value}")).startswith(f"{key}="):
        return changed.removeprefix(f"{key}=")
    return _map_value(value, change)
