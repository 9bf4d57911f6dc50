"""Finds the passwords that a task gives its agent. On replay, only these and the snapshot's stand-in sign in."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import islice, pairwise, zip_longest

from weblica.core.actions import Action, Fill, Type
from weblica.core.password_entry import as_variable, given_passwords
from weblica.core.task import Task
from weblica.core.urls import password_in
from weblica.core.vocabulary import terms

_QUOTED = r"""(?:"[^"]+"|'[^']+'|`[^`]+`|[“„«「‘][^”“»」’]+[”“»」’])"""
_UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u2e80-\u9fff\uac00-\ud7af\uff00-\uffef"
_WORD = re.compile(rf"{_QUOTED}|[^\s{_UNSPACED_SCRIPTS}]+")
_LOGIN = re.compile(r"(?<![^\s(])[\w.@+-]+(?: ?/ ?|:)([^\s/]+)(?!\S)")
_MAIL_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+\.[a-z.]+")
_PUNCTUATION = ".,;:!?()"
_REACH = 4
"""How many words after "password" the password may stand, as in "the password for ada is hunter2"."""
_LONGEST_LINK = 3
"""A word of at most this many letters, such as "is", may be a mere link to the password."""


@dataclass(frozen=True)
class _Named:
    """What follows one mention of a password in an instruction."""

    place: int
    spellings: frozenset[str]
    is_sure: bool
    is_new: bool


def accepted_passwords(task: Task) -> tuple[str, ...]:
    """Every password of the task: from the environment variables, its URL, its instruction and its actions."""
    found = [*given_passwords().values(), password_in(task.url or "")]
    found += possible_passwords(task.instruction)
    found += [*_in_solution(task.setup), *_in_solution(task.solution or ())]
    return tuple(dict.fromkeys(filter(None, found)))


def misplaced_passwords(task: Task, users: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Pairs of a stand-in and a password of the task that must not sign in for it.

    `users` has each stand-in with which a flow signs in, and the user's name that was typed before it, if any.
    """
    named, given, pairs = _named_in(task.instruction), given_passwords(), []
    typed = {text for text in _in_solution(task.solution or ()) if text in task.instruction}
    for stand_in, user in users.items():
        own = {spelling for each in _meant_for(user, named, users, task.instruction) for spelling in each.spellings}
        others = {spelling for each in named for spelling in each.spellings} if own else set()
        if own & typed:  # the solution signs in with it, so whatever else that types is for other fields
            others |= typed
        others |= {password for name, password in given.items() if name and user}
        own.add(given.get(as_variable(user), given.get("", "")))
        pairs += [(stand_in, password) for password in sorted(others - own)]
    return tuple(pairs)


def possible_passwords(text: str) -> Iterator[str]:
    """The words that an instruction may mean as a password. Never all, or an agent could sign in with any."""
    words = [
        word for mention in _word_for_password().finditer(text) for word in _candidates_after(text[mention.end() :])
    ]
    if not any(map(_looks_like_password, words)):
        words += [*filter(_looks_like_password, _WORD.findall(text)), *_LOGIN.findall(text)]
    for word in words:
        yield from _spellings(word)


def stated_passwords(instruction: str) -> Iterator[str]:
    """The words that an instruction surely gives as a password, as in "the password for ada is x1y2z3"."""
    for mention in _word_for_password().finditer(instruction):
        rest = instruction[mention.end() :]
        words = [] if rest.startswith(tuple(".,;\"'”")) else _first_words(rest)
        after_copula = [word for before, word in pairwise(words) if before.rstrip(":") in terms("answers", "copula")]
        for word in [*words[:1], *after_copula]:
            password = word[1:-1] if re.fullmatch(_QUOTED, word) else word.rstrip(".,;:)")
            if " " not in password and _looks_like_password(password):
                yield password
                break


def _named_in(instruction: str) -> list[_Named]:
    named = []
    for mention in _word_for_password().finditer(instruction):
        rest = instruction[mention.end() :]
        if words := _candidates_after(rest):
            sure = [*filter(_looks_like_password, words)]
            around = [*instruction[: mention.start()].split()[-1:], *rest[: rest.index(words[-1])].split()]
            is_new = any(word.casefold() in terms("secrets", "new_password") for word in around)
            spellings = frozenset(spelling for word in sure or words for spelling in _spellings(word))
            named.append(_Named(mention.start(), spellings, bool(sure), is_new))
    return named


def _meant_for(user: str, named: list[_Named], users: Mapping[str, str], instruction: str) -> list[_Named]:
    """The passwords that may be this user's present one. There are several only if the instruction leaves it open."""
    present = [each for each in named if not each.is_new]
    if not (sure := [each for each in present if each.is_sure]):
        return present
    mentions = {
        name: re.search(rf"(?<!\w){re.escape(name)}(?!\w)", instruction, re.IGNORECASE) for name in users.values()
    }
    places = {name: found.start() for name, found in mentions.items() if name and found}
    if user in places and len(places) == len(sure):
        return [sure[sorted(places.values()).index(places[user])]]
    if list(places) == [user] or len(users) == 1:
        return [next((each for each in sure if each.place >= places.get(user, 0)), sure[-1])]
    return sure


def _spellings(word: str) -> list[str]:
    if re.fullmatch(_QUOTED, word):
        return [word[1:-1].strip()]
    ends = range(len(word.rstrip(_PUNCTUATION)), len(word) + 1)  # a final `!` may be its own, or the sentence's
    return [*(word[:end] for end in ends), word.strip(_PUNCTUATION)]


def _first_words(rest: str) -> list[str]:
    return [word[0] for word in islice(_WORD.finditer(rest.lstrip(" :=")), _REACH)]


def _candidates_after(rest: str) -> list[str]:
    """The words that may be the password, in the text that follows the word "password"."""
    words = [] if rest.startswith((".", ",", ";")) else _first_words(rest)
    is_linked = bool(words) and len(words[0].rstrip(":")) <= _LONGEST_LINK
    if likely := next(filter(_looks_like_password, words), None):
        return [likely] if is_linked else [words[0], likely]
    return words[:2] if is_linked else words[:1]


def _in_solution(solution: tuple[Action, ...]) -> Iterator[str]:
    """The typed texts that may be passwords. A plain word followed by more typing is taken for a user's name."""
    for action, following in zip_longest(solution, solution[1:]):
        if isinstance(action, Fill | Type):
            text = action.text.rstrip("\r\n\t")
            is_password_field = _word_for_password().search(action.selector or "")
            if is_password_field or _looks_like_password(text) or not isinstance(following, Fill | Type):
                yield text


def _looks_like_password(word: str) -> bool:
    """Whether the word is quoted, or is neither a plain word, a short number nor a mail address."""
    bare = word.strip(_PUNCTUATION)
    is_plain = re.sub("['’-]", "", bare).isalpha() or len(bare) < 4 or _MAIL_ADDRESS.fullmatch(bare)
    return bool(re.fullmatch(_QUOTED, word)) or not is_plain


@cache
def _word_for_password() -> re.Pattern[str]:
    words = sorted(terms("secrets", "password"), key=len, reverse=True)
    return re.compile(rf"(?<![a-z])(?:{'|'.join(map(re.escape, words))})(?![a-z])", re.IGNORECASE)
