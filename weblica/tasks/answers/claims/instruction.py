"""An answer may repeat its instruction, whose words, numbers and bounds then do not count against it."""

from collections.abc import Sequence
from functools import lru_cache

from weblica.tasks.answers.claims.qualifiers import bound_on, is_content, is_time
from weblica.tasks.answers.parse.text import is_same, parse_text
from weblica.tasks.answers.parse.tokens import Quantity, Token, at, text_of

_ASKED_BOUNDS = {"asks_least": "at_least", "asks_most": "at_most"}
_ASKED_TIMES = {"asks_onward": "at_least", "asks_by": "at_most"}


class Instruction:
    """What an instruction says that an answer may repeat."""

    def __init__(self, instruction: str) -> None:
        self.text, self.parsed = instruction, parse_text(instruction)
        self.tokens, self.language = self.parsed
        self._keys = {token.key for token in self.tokens}
        self._normalized = text_of(self.tokens)
        self.denies = any(token.has("denial", "unlike") for token in self.tokens)
        self._asked_roles = {
            role
            for index in _question_indices(self.tokens)
            for role in self.tokens[index].sense.roles
            if not _has_own_value(self.tokens, index)
        }

    def has(self, token: Token) -> bool:
        if isinstance(token, Quantity):
            return any(is_same(own, token) for own in self.tokens)
        return token.key in self._keys or (token.kind in ("letter", "phrase") and token.text in self._normalized)

    def has_text(self, text: str) -> bool:
        return text in self._normalized

    def allowed_bounds(self, value: Token, counted: Token) -> set[str]:
        """Those that it asks for, and those that it puts on this very value, if that counts the same thing."""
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
    """Those of the last sentence with a question mark, or else of the last sentence. The others say where to look."""
    ends = [index for index, token in enumerate(tokens) if token.text in (".", "。", "!", "?")]
    end = max((index for index in ends if tokens[index].text == "?"), default=len(tokens) - 1)
    start = max((index for index in ends if index < end), default=0)
    return range(start, end + 1)


def _has_own_value(tokens: Sequence[Token], index: int) -> bool:
    """An instruction that says "with at least 4 stars" asks for no bound."""
    near = [at(tokens, index + step) for step in (-1, 1)]
    return any(isinstance(token, Quantity) for token in near) or isinstance(at(tokens, index + 2), Quantity)
