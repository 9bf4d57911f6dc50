"""Knows a task's instruction. An answer may repeat its words, numbers and bounds without being held to them."""

from collections.abc import Sequence
from functools import lru_cache

from weblica.tasks.answers.claims.qualifiers import bound_on, is_content, is_time
from weblica.tasks.answers.parse.text import is_same, parse_text
from weblica.tasks.answers.parse.tokens import Quantity, Token, at, text_of

_ASKED_BOUNDS = {"asks_least": "at_least", "asks_most": "at_most"}
_ASKED_TIMES = {"asks_onward": "at_least", "asks_by": "at_most"}


class Instruction:
    """A task's instruction, parsed. `denies` says whether it has a denial, as in "Which is not in stock?"."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens, self.language = parse_text(text)
        self._keys = {token.key for token in self.tokens}
        self._normalized = text_of(self.tokens)
        self.denies = any(token.has("denial", "unlike") for token in self.tokens)
        asking = [index for index in _question_indices(self.tokens) if not _has_own_value(self.tokens, index)]
        self._asked_roles = {role for index in asking for role in self.tokens[index].sense.roles}

    def has(self, token: Token) -> bool:
        """Whether the instruction has this word, number or date too."""
        if isinstance(token, Quantity):
            return any(is_same(own, token) for own in self.tokens)
        return token.key in self._keys or (token.kind in ("letter", "phrase") and token.text in self._normalized)

    def has_text(self, text: str) -> bool:
        return text in self._normalized

    def allowed_bounds(self, value: Token, counted: Token) -> set[str]:
        """The kinds of bound that an answer may put on `value`, which the word `counted` follows.

        They are the kinds that the instruction asks for, and any that it puts on the same number of the same thing.
        """
        bounds = _ASKED_BOUNDS | _ASKED_TIMES if is_time(value) else _ASKED_BOUNDS
        allowed = {bounds[role] for role in self._asked_roles & bounds.keys()}
        for index, own in enumerate(self.tokens):
            if isinstance(value, Quantity) and is_same(own, value) and (bound := bound_on(self.tokens, index)):
                own_counted = at(self.tokens, index + 1)
                if not is_content(own_counted) or own_counted.key == counted.key:
                    allowed.add(bound.kind)
        return allowed


parse_instruction = lru_cache(maxsize=256)(Instruction)


def _question_indices(tokens: Sequence[Token]) -> range:
    """The indices of the last question, or else of the last sentence. The rest only says where to look."""
    ends = [index for index, token in enumerate(tokens) if token.text in (".", "。", "!", "?")]
    end = max((index for index in ends if tokens[index].text == "?"), default=len(tokens) - 1)
    start = max((index for index in ends if index < end), default=0)
    return range(start, end + 1)


def _has_own_value(tokens: Sequence[Token], index: int) -> bool:
    """Whether a value stands beside this word. "With at least 4 stars" states a bound, and asks for none."""
    return any(isinstance(at(tokens, index + offset), Quantity) for offset in (-1, 1, 2))
