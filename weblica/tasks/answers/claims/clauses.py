"""Ways to look around a value in its sentence."""

from collections.abc import Sequence

from weblica.tasks.answers.parse.text import Name, Quantity, parse_text
from weblica.tasks.answers.parse.tokens import MINUS, NO_TOKEN, Token, at, text_of

DECORATION = frozenset("*_'\"“”„«»「」『』#")
REACH = 8
"""How many tokens from a value a word may stand and still speak of it."""
_CLAUSE_ENDS = frozenset(".,;:!?。、\n()[]") | {""}
_NAME_ROLES = frozenset({"month", "weekday", "cardinal", "nth", "scale"})
_NAME_ROLES |= {"asks_least", "asks_most", "asks_onward", "asks_by", "asks_range"}
"""The roles of words that may all the same be a name."""


def is_value(token: Token) -> bool:
    """A name, an amount or a date."""
    return type(token) is not Token


def is_numeric(token: Token) -> bool:
    """Names such as "10 pages" and "March 5" are, too."""
    return isinstance(token, Quantity) or token.text.lstrip(MINUS)[:1].isdigit() or is_date_name(token)


def is_date_name(token: Token) -> bool:
    """A weekday, or a month with a day or a year."""
    if not isinstance(token, Name) or not token.value:
        return False
    name = parse_text(token.text)
    is_weekday = all(word.has("weekday") for word in name.tokens)
    return is_weekday or (bool(name.amounts) and any(word.sense.month for word in name.tokens))


def is_content(token: Token) -> bool:
    """A word that no vocabulary has, and so may be the name of something."""
    is_word = type(token) is Token and token.kind != "mark"
    return is_word and not token.sense.roles - _NAME_ROLES


def joins_range(token: Token) -> bool:
    return token.has("or", "to") or (token.text in ("-", "~", "/") and not token.gap)


def ends_clause(token: Token) -> bool:
    return token.text in _CLAUSE_ENDS or token.has("but")


def next_index(tokens: Sequence[Token], index: int, step: int, also: str = "") -> int:
    """The next place in that direction, past quotation marks, emphasis, articles, and the marks in `also`."""
    for near in range(index + step, index + step * REACH, step):
        token = at(tokens, near)
        is_article = token.has("article") and not token.has("or", "to")
        if token is NO_TOKEN or not (is_article or token.text in DECORATION or token.text in also):
            break
    return near


def rest_of_clause(tokens: Sequence[Token], index: int, step: int) -> list[Token]:
    """The rest of it in that direction, within reach."""
    found = []
    for near in range(index + step, index + step * REACH, step):
        if ends_clause(at(tokens, near)):
            break
        found.append(tokens[near])
    return found


def text_between(tokens: Sequence[Token], one: int, other: int) -> str:
    """The text between two places, with both."""
    return " ".join(text_of(tokens[max(0, min(one, other)) : max(one, other) + 1]).split())
