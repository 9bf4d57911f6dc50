"""The passwords that a task gives its agent. Only these sign in on replay, beside the snapshot's stand-in."""

import os
import re
from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise, zip_longest

from weblica.core.actions import Action, Fill, Type
from weblica.core.task import PASSWORD_VARIABLE, Task
from weblica.core.urls import password_in
from weblica.core.vocabulary import terms

_QUOTED = r"""(?:"[^"]+"|'[^']+'|`[^`]+`|[“„«「‘][^”“»」’]+[”“»」’])"""
_UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u2e80-\u9fff\uac00-\ud7af\uff00-\uffef"
_WORD = re.compile(rf"{_QUOTED}|[^\s{_UNSPACED_SCRIPTS}]+")
_LOGIN = re.compile(r"(?<![^\s(])[\w.@+-]+(?: ?/ ?|:)([^\s/]+)(?!\S)")
_MAIL_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+\.[a-z.]+")
_PUNCTUATION = ".,;:!?()"
_REACH = 4
"""How many words after the word for a password it may stand, as in "the password for ada is hunter2"."""
_LONGEST_LINK = 3
"""A word as short as `is` may only lead up to the password."""


def accepted_passwords(task: Task) -> tuple[str, ...]:
    found = [os.environ.get(PASSWORD_VARIABLE, ""), password_in(task.url or "")]
    found += in_instruction(task.instruction)
    found += _in_solution(task.solution or ())
    return tuple(dict.fromkeys(filter(None, found)))


def in_instruction(text: str) -> Iterator[str]:
    """Its ordinary words are none, or an agent could sign in with any word of the sentence."""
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


def stated_in(instruction: str) -> Iterator[str]:
    """Only those that are surely passwords, as in "password: x1y2z3" and "the password for ada is x1y2z3"."""
    for mention in _word_for_password().finditer(instruction):
        rest = instruction[mention.end() :]
        words = [word[0] for word in islice(_WORD.finditer(rest.lstrip(" :=")), _REACH)]
        after_copula = [word for before, word in pairwise(words) if before.rstrip(":") in terms("answers", "copula")]
        for word in [*words[:1], *after_copula] if not rest.startswith(tuple(".,;\"'”")) else ():
            password = word[1:-1] if re.fullmatch(_QUOTED, word) else word.rstrip(".,;:)")
            if " " not in password and _looks_like_password(password):
                yield password
                break


def _candidates_after(rest: str) -> list[str]:
    """The words that the text after "password" may give as one."""
    if rest.startswith((".", ",", ";")):
        return []
    words = [word[0] for word in islice(_WORD.finditer(rest.lstrip(" :=")), _REACH)]
    is_linked = bool(words) and len(words[0].rstrip(":")) <= _LONGEST_LINK
    if likely := next(filter(_looks_like_password, words), None):
        return [likely] if is_linked else [words[0], likely]
    return words[:2] if is_linked else words[:1]


def _in_solution(solution: tuple[Action, ...]) -> Iterator[str]:
    """Plain text that is followed by more typing is taken for the user's name."""
    for action, following in zip_longest(solution, solution[1:]):
        if isinstance(action, Fill | Type):
            text = action.text.rstrip("\r\n\t")
            is_password_field = _word_for_password().search(action.selector or "")
            if is_password_field or _looks_like_password(text) or not isinstance(following, Fill | Type):
                yield text


def _looks_like_password(word: str) -> bool:
    """It is quoted, or is no word of a language, no small number and no mail address."""
    bare = word.strip(_PUNCTUATION)
    is_plain = re.sub("['’-]", "", bare).isalpha() or len(bare) < 4 or _MAIL_ADDRESS.fullmatch(bare)
    return bool(re.fullmatch(_QUOTED, word)) or not is_plain


@cache
def _word_for_password() -> re.Pattern[str]:
    words = sorted(terms("secrets", "password"), key=len, reverse=True)
    return re.compile(rf"(?<![a-z])(?:{'|'.join(map(re.escape, words))})(?![a-z])", re.IGNORECASE)
