"""Tells whether a sentence asserts a value, or only bounds it, denies it, guesses it or offers it among others."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from weblica.tasks.answers.days import Day
from weblica.tasks.answers.numbers import Amount
from weblica.tasks.answers.reading import Name, Quantity, Reading, is_same, read_text
from weblica.tasks.answers.tokens import MINUS, NOTHING, Token, at, written

_BOUNDS = {name: name for name in ("at_least", "more_than", "at_most", "less_than", "about")}
_TIME_BOUNDS = {"onward": "at_least", "after": "more_than", "by": "at_most", "before": "less_than"}
_ASKED_BOUNDS = {"asks_least": "at_least", "asks_most": "at_most"}
_DECORATION = frozenset("*_'\"“”„«»「」『』#")
_CLAUSE_ENDS = frozenset(".,;:!?。、\n()[]") | {""}
_NAMING = frozenset({"month", "weekday", "cardinal", "nth", "scale", "asks_least", "asks_most", "asks_range"})
"""The roles of words that may all the same be a name."""
_REACH = 8
"""How many tokens from a value a word may stand and still speak of it."""


class Bound(NamedTuple):
    """Words that make a value a limit or an estimate."""

    kind: str
    phrase: str
    """With the value."""


class Question:
    """What an instruction says that an answer may repeat."""

    def __init__(self, instruction: str) -> None:
        self.instruction, self.reading = instruction, read_text(instruction)
        self.tokens, self.language = self.reading
        self._keys = {token.key for token in self.tokens}
        self._text = written(self.tokens)
        self.denies = any(token.has("denial", "unlike") for token in self.tokens)
        self._asked_bounds = {
            bound
            for place, token in enumerate(self.tokens)
            for role, bound in _ASKED_BOUNDS.items()
            if token.has(role) and not _has_own_value(self.tokens, place)
        }

    def has(self, token: Token) -> bool:
        if isinstance(token, Quantity):
            return any(is_same(own, token) for own in self.tokens)
        return token.key in self._keys or (token.kind in ("letter", "phrase") and token.text in self._text)

    def has_text(self, text: str) -> bool:
        return text in self._text

    def allowed_bounds(self, value: Token, counted: Token) -> set[str]:
        """Those that it asks for, and those that it puts on this very value, if that counts the same thing."""
        allowed = set(self._asked_bounds)
        for place, own in enumerate(self.tokens):
            if isinstance(value, Quantity) and is_same(own, value) and (bound := bound_on(self.tokens, place)):
                own_counted = at(self.tokens, place + 1)
                if not is_content(own_counted) or own_counted.key == counted.key:
                    allowed.add(bound.kind)
        return allowed


question = lru_cache(maxsize=256)(Question)


def why_not_asserted(said: Sequence[Token], place: int, asked: Question, own: str | None = None) -> str | None:
    """About the value at this place. `own` is the kind of bound that the expected value has."""
    if denial := denial_of(said, place, asked):
        return f'it denies the value, with "{denial.text}"'
    if not (is_numeric(said[place]) and (bound := bound_on(said, place))):
        return None
    if bound.kind == own or (own is None and bound.kind in asked.allowed_bounds(said[place], at(said, place + 1))):
        return None
    what = "an estimate" if bound.kind == "about" else "a bound"
    return f'it gives {what}, "{bound.phrase}", not a value'


def why_doubted(said: Sequence[Token], places: Sequence[int], asked: Question) -> str | None:
    """About the answer as a whole, whose values stand at these places."""
    is_no = any(token.has("no") for token in read_text(said[places[0]].text).tokens)  # "No, it is not."
    for place, token in enumerate(said):
        if token.has("guess") and not asked.has(token):
            return f'it is a guess, with "{token.text}"'
        if token.has("denial") and not is_no and _takes_back(said, place, asked, is_late=place > places[0]):
            return f'it takes the value back, with "{token.text}"'
    for place in places:
        value = said[place]
        if at(said, beside(said, place, 1)).text == "?" and not (isinstance(value, Name) and "?" in value.value):
            return "it asks, and does not state"
        for step in (-1, 1):
            joiner = beside(said, place, step, also=",(")
            if at(said, joiner).has("or"):
                return f'it offers a choice, "{_span(said, place, beside(said, joiner, step))}"'
    return None


def why_one_of_several(said: Sequence[Token], place: int, asked: Question, values: set[Token]) -> str | None:
    """Whether a number or date stands in a range or a row of its like, as in "8 9 10" and "10 to 12"."""
    for step in (-1, 1):
        near = beside(said, place, step)
        if step == 1 and is_content(at(said, near)) and at(said, near + 1).has("or", "to"):
            near += 1  # 10 pages or 12
        if at(said, near).text == "," and at(said, near + step).has("or", "and"):
            near += step
        joiner = at(said, near)
        is_range = joins_range(joiner)
        is_row = joiner.has("and") or joiner.text in (",", "、", ";", "-", "~", "/")
        far = beside(said, near, step) if is_range or is_row else near
        other = at(said, far)
        is_repeated = not is_range and asked.has(other) and not isinstance(at(said, far + step), Amount)
        if is_repeated or not _is_alike(said[place], other, step):
            continue
        if other not in values or (joiner.has("or") and other.text != said[place].text):
            return f'it gives more than one value, "{_span(said, place, far)}"'
    return None


def bound_on(said: Sequence[Token], place: int) -> Bound | None:
    kinds = _BOUNDS | _TIME_BOUNDS if _is_time(said[place]) else _BOUNDS
    return _bound_before(said, place, kinds) or _bound_after(said, place, kinds)


def denial_of(said: Sequence[Token], place: int, asked: Question) -> Token | None:
    return _denial_before(said, place, asked) or _denial_after(said, place, asked)


def is_numeric(token: Token) -> bool:
    """Names such as "10 pages" and "March 5" are, too."""
    return isinstance(token, Quantity) or token.text.lstrip(MINUS)[:1].isdigit() or _is_day_name(token)


def is_content(token: Token) -> bool:
    """A word that no vocabulary has, and so may be the name of something."""
    is_word = type(token) is Token and token.kind != "mark"
    return is_word and not token.sense.roles - _NAMING


def joins_range(token: Token) -> bool:
    return token.has("or", "to") or (token.text in ("-", "~", "/") and not token.gap)


def ends_clause(token: Token) -> bool:
    return token.text in _CLAUSE_ENDS or token.has("but")


def beside(said: Sequence[Token], place: int, step: int, also: str = "") -> int:
    """The next place in that direction, past quotation marks, emphasis, articles, and the marks in `also`."""
    for near in range(place + step, place + step * _REACH, step):
        token = at(said, near)
        is_article = token.has("article") and not token.has("or", "to")
        if token is NOTHING or not (is_article or token.text in _DECORATION or token.text in also):
            break
    return near


def _is_value(token: Token) -> bool:
    return type(token) is not Token


def _is_time(token: Token) -> bool:
    if isinstance(token, Amount):
        return not token.units - {"year"} and token.digits.isdigit() and 1500 <= token.value <= 2200
    return isinstance(token, Day) or ":" in token.text or _is_day_name(token)


def _is_day_name(token: Token) -> bool:
    """A month with a day or a year."""
    name = read_text(token.text) if isinstance(token, Name) and token.value else None
    return bool(name and name.amounts and any(word.sense.month for word in name.tokens))


def _is_alike(value: Token, other: Token, step: int) -> bool:
    """Whether `other`, which stands on that side, could be given for the same question."""
    if isinstance(value, Day):
        is_day = isinstance(other, Amount) and not other.units - {"day"} and other.value in range(1, 32)
        return isinstance(other, Day) or (isinstance(other, Amount) and is_day and (step < 0 or other.is_ordinal))
    if ":" in value.text:
        return other.kind == "number" and ":" in other.text
    if not isinstance(other, Amount) or other.is_vague:
        return False
    units = value.units if isinstance(value, Amount) else frozenset()
    return not other.units or bool(other.units & units)


def _has_own_value(tokens: Sequence[Token], place: int) -> bool:
    """An instruction that says "with at least 4 stars" asks for no bound."""
    near = [at(tokens, place + step) for step in (-1, 1)]
    return any(isinstance(token, Quantity) for token in near) or isinstance(at(tokens, place + 2), Quantity)


def _bound_before(said: Sequence[Token], place: int, kinds: dict[str, str]) -> Bound | None:
    """A phrase such as "at least" reaches past common words. A single word such as "over" does not."""
    estimate, passed = None, 0
    for near in range(place - 1, place - _REACH, -1):
        token = at(said, near)
        roles = sorted(token.sense.before & kinds.keys())
        if roles and (not passed or token.kind == "phrase"):
            bound = Bound(kinds[roles[0]], _span(said, near, place))
            if bound.kind != "about":
                return bound
            estimate = bound
        elif token.has("from") and not passed and (ends_clause(at(said, near - 1)) or said[near - 1].has("copula")):
            return Bound("at_least", _span(said, near, place))
        elif token.has("article") or token.text in _DECORATION or token.text in (":", "(", "\n"):
            continue
        elif token.has("common", "copula") and passed < 2:
            passed += 1
        else:
            break
    return estimate


def _bound_after(said: Sequence[Token], place: int, kinds: dict[str, str]) -> Bound | None:
    """What is counted may come between, as in "10 pages or more"."""
    passed = 0.0
    for near in range(place + 1, place + _REACH):
        token, following = at(said, near), at(said, beside(said, near, 1))
        if roles := sorted(token.sense.after & kinds.keys()):
            if isinstance(following, Quantity) and token.sense.before:
                return None  # it speaks of the next value
            is_attached = near == place + 1 and not token.gap
            if token.kind == "phrase" or is_attached or ends_clause(following) or following.has("common"):
                is_loose = token.kind != "phrase" and passed > 1
                return None if is_loose else Bound(kinds[roles[0]], _span(said, place, near))
        if token.text in _DECORATION or token.text in (",", "(", "-"):
            continue
        passed += 0.5 if token.kind == "letter" else 1
        if passed > 2 or ends_clause(token) or _is_value(token):
            break
    return None


def _denial_before(said: Sequence[Token], place: int, asked: Question) -> Token | None:
    near = beside(said, place, -1, also="(")
    if at(said, near).sense.before & {"denial", "unlike"}:
        return said[near]
    room = 0 if asked.denies else 2  # for content words, as in "does not seem to weigh 15 kg"
    for near in range(place - 1, place - _REACH, -1):
        token = at(said, near)
        if "denial" in token.sense.before:
            return token
        room -= is_content(token)
        is_new_statement = token.has("copula") and not at(said, near - 1).has("denial")
        if room < 0 or is_new_statement or ends_clause(token) or _is_value(token):
            break
    return None


def _denial_after(said: Sequence[Token], place: int, asked: Question) -> Token | None:
    """In "10ではない" and "10 is not right", but not in "10 items are not in stock"."""
    passed = 0.0
    for near in range(place + 1, place + _REACH):
        token = at(said, near)
        if "unlike" in token.sense.after and near == place + 1:
            return token
        if "denial" in token.sense.after:
            return token if passed <= (0 if asked.denies else 1) else None
        if token.has("denial"):
            is_about_value = not passed and not asked.denies and at(said, near - 1).has("copula")
            is_bare = not any(is_content(later) or _is_value(later) for later in _clause(said, near, 1))
            return token if is_about_value or is_bare else None
        if ends_clause(token) or _is_value(token):
            break
        passed += is_content(token) * (0.25 if token.kind == "letter" else 1)
    return None


def _takes_back(said: Sequence[Token], place: int, asked: Question, is_late: bool) -> bool:
    """A denial with nothing to deny but the answer itself: "10. Actually, no", or "Not these: Oak, Elm"."""
    earlier, later = _clause(said, place, -1), _clause(said, place, 1)
    if not is_late and at(said, place + len(later) + 1).text != ":":
        return False
    if is_content(at(said, place + 1)) or (is_content(at(said, place - 1)) and "denial" in said[place].sense.after):
        return False
    named = [token for token in (*earlier, *later) if is_content(token) or _is_value(token)]
    is_the_question = is_late and not asked.denies and all(is_content(token) and asked.has(token) for token in named)
    return not named or is_the_question  # "Oak, which is not the wood"


def _clause(said: Sequence[Token], place: int, step: int) -> list[Token]:
    """The rest of it in that direction, within reach."""
    found = []
    for near in range(place + step, place + step * _REACH, step):
        if ends_clause(at(said, near)):
            break
        found.append(said[near])
    return found


def _span(said: Sequence[Token], one: int, other: int) -> str:
    return " ".join(written(said[max(0, min(one, other)) : max(one, other) + 1]).split())


def own_bound(expected: Reading, value: Token) -> str | None:
    """The kind of bound that an expected value such as "at least 10" has."""
    bound = bound_on(expected.tokens, expected.tokens.index(value)) if value in expected.tokens else None
    return bound.kind if bound else None
