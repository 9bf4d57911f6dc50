"""Ways to look around a value in its sentence."""

from collections.abc import Sequence

from weblica.tasks.answers.parse.text import Name, Quantity, read_text
from weblica.tasks.answers.parse.tokens import MINUS, NOTHING, Token, at, written

DECORATION = frozenset("*_'\"“”„«»「」『』#")
REACH = 8
"""How many tokens from a value a word may stand and still speak of it."""
_CLAUSE_ENDS = frozenset(".,;:!?。、\n()[]") | {""}
_NAMING = frozenset({"month", "weekday", "cardinal", "nth", "scale"})
_NAMING |= {"asks_least", "asks_most", "asks_onward", "asks_by", "asks_range"}
"""The roles of words that may all the same be a name."""


def is_value(token: Token) -> bool:
    """A name, an amount or a date."""
    return type(token) is not Token


def is_numeric(token: Token) -> bool:
    """Names such as "10 pages" and "March 5" are, too."""
    return isinstance(token, Quantity) or token.text.lstrip(MINUS)[:1].isdigit() or is_day_name(token)


def is_day_name(token: Token) -> bool:
    """A weekday, or a month with a day or a year."""
    if not isinstance(token, Name) or not token.value:
        return False
    name = read_text(token.text)
    is_weekday = all(word.has("weekday") for word in name.tokens)
    return is_weekday or (bool(name.amounts) and any(word.sense.month for word in name.tokens))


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
    for near in range(place + step, place + step * REACH, step):
        token = at(said, near)
        is_article = token.has("article") and not token.has("or", "to")
        if token is NOTHING or not (is_article or token.text in DECORATION or token.text in also):
            break
    return near


def clause(said: Sequence[Token], place: int, step: int) -> list[Token]:
    """The rest of it in that direction, within reach."""
    found = []
    for near in range(place + step, place + step * REACH, step):
        if ends_clause(at(said, near)):
            break
        found.append(said[near])
    return found


def span(said: Sequence[Token], one: int, other: int) -> str:
    """The text between two places, with both."""
    return " ".join(written(said[max(0, min(one, other)) : max(one, other) + 1]).split())
