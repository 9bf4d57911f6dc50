"""Finds the passwords that a task gives its agent. On replay, only these and the snapshot's stand-in sign in."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise, zip_longest

from weblica.core.actions import Action, Fill, Type
from weblica.core.password_entry import given_passwords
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


def accepted_passwords(task: Task) -> tuple[str, ...]:
    """Every password of the task: from the environment variables, its URL, its instruction and its solution."""
    found = [*given_passwords().values(), password_in(task.url or "")]
    found += possible_passwords(task.instruction)
    found += _in_solution(task.solution or ())
    return tuple(dict.fromkeys(filter(None, found)))


def possible_passwords(text: str) -> Iterator[str]:
    """The words that an instruction may mean as a password. Never all, or an agent could sign in with any."""
    words = [
        word for mention in _word_for_password().finditer(text) for word in _candidates_after(text[mention.end() :])
    ]
    if not any(map(_looks_like_password, words)):
        words += [*filter(_looks_like_password, _WORD.findall(text)), *_LOGIN.findall(text)]
    for word in words:
        if re.fullmatch(_QUOTED, word):
            yield word[1:-1].strip()
            continue
        bare = len(word.rstrip(_PUNCTUATION))
        yield from (word[:end] for end in range(bare, len(word) + 1))  # a final `!` may be its own, or the sentence's
        yield word.strip(_PUNCTUATION)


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
