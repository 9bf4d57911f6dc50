"""The kinds of token, and the first pass: normalizes a text of any script and splits it into plain tokens."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cache, lru_cache
from typing import Literal, NamedTuple, cast

import regex

from weblica.core.vocabulary import terms
from weblica.tasks.answers.parse.units import converted, dimensions

MINUS = "−"
"""After `normalize`, this is a number's sign, and "-" is any other dash."""

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""Scripts that join words, or a word and its particles, without a space."""
LETTER = rf"[^\P{{L}}{_UNSPACED}]"
_DASH = r"[\p{Pd}⁃˗➖]"
_GRADE = r"(?:a{1,3}|b{1,3}|c{1,3}|[defo]|ab|rh)"
_VOWEL_POINT = regex.compile(r"[\u0591-\u05c7\u064b-\u065f\u0670&&\p{M}]", regex.V1)
"""The vowel marks of Hebrew and Arabic, which writers mostly leave out."""

_SAME_AS = {
    "'": "’‘`ʼ",
    ".": "٫।",
    ",": "٬،",
    ";": "؛",
    "?": "؟",
    "~": "〜〰",
    "#": "♯",
    "b": "♭",
    "+": "➕",
    "i": "ı",
    "е": "ё",
    "ی": "يى",
    "ک": "ك",
    "": "ـ\ufe0f",
}
_PLAINER = str.maketrans({variant: plain for plain, variants in _SAME_AS.items() for variant in variants})
_DECIMALS = {"¼": ".25", "½": ".5", "¾": ".75"}
_GRADE_SIGNS = {"minus_grade": "-", "plus_grade": "+", "sharp_grade": "#"}

_Replacement = str | Callable[["regex.Match[str]"], str]
_BEFORE_NFKC: tuple[tuple[str, _Replacement], ...] = (
    # NFKC would turn 1½ into 11⁄2, 10² into 102, the list 3，5 into the number 3,5, and Oak™ into OakTM.
    (r"(?:(?<=\d) )?([¼½¾])", lambda fraction: _DECIMALS[fraction[1]]),
    (r"(?<=\d)(?=[⁰¹²³⁴-⁹])", "^"),
    (r"(?<=，)(?!\d{3}(?!\d))|[™®]", " "),
)
_AFTER_NFKC: tuple[tuple[str, _Replacement], ...] = (
    (r"\p{Cf}|(?<=i)\u0307|'(?=s\b)", ""),
    (r"(?![0-9])\d", lambda digit: str(unicodedata.decimal(digit[0], 0))),
    (r"n't\b", " not"),
    (r"&", " and "),
    (rf"\+(?<=\d ?{LETTER}{{2,20}}\+)(?!\+)", " +"),  # "15kg+" is a bound, and no name like "Disney+"
    (rf"{_DASH}|(?<=[\d%]|{LETTER}){MINUS}|(?<![\p{{Katakana}}\p{{Hiragana}}])ー(?=\d)", "-"),
    # A dash is a sign if it touches the number after it and nothing before it, unlike those of "7-8" and "A-4".
    (rf"(?<![\d%°)\p{{M}}-]|{LETTER})-(?=(?:(?:us)?\p{{Sc}} ?)?\.?\d)", MINUS),
    (r"[〇零一二三四五六七八九]{4}(?=年)", lambda year: "".join(f"{unicodedata.numeric(c):.0f}" for c in year[0])),
)
_TOKEN = regex.compile(
    rf"""
      (?P<number> \d+ (?:[.,:'^]\d+)* | (?<![\w.]) \.\d+ )
    | (?P<word> {_GRADE} - (?!{LETTER}|[\d-]) | (?:{LETTER}\p{{M}}*)+ [+\#]* )
    | (?P<letter> [{_UNSPACED}] \p{{M}}* )
    | (?P<mark> \S | \n )
    """,
    regex.VERBOSE,
)
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{M}+|(?<=\p{Cyrillic})[\u0300\u0301]")
_SPELLINGS = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\w\w)ie?s?$|(?<=\w\w)y$", "i"),
        (r"(?<=ch|sh|ss|\wx)es$|(?<=\w\w[^su])s$", ""),
        (r"(?<=\w{3})our(?=$|ite|ed|ing|ful)", "or"),
        (r"(?<=\w{3})is(?=e$|ed$|ing$|er$|ation$)", "iz"),
        (r"(?<=\w\w[bt])re$", "er"),
        (r"(?<=\w{3})ogue$", "og"),
        (r"^grey$|^grei$", "grai"),
        (r"inium$", "inum"),
        (r"(?<=[cf]en)ce$", "se"),
    )
]
_ARTICLES = ("a", "an", "the")
_CONVERSION_ERROR = Decimal("0.025")
"""The relative error that a conversion may have: enough for a kilobyte of 1,024 bytes."""

_Kind = Literal["number", "word", "letter", "mark", "phrase"]


class Sense(NamedTuple):
    """What a word or phrase means in one language. Its roles are concepts of the vocabulary, such as "denial"."""

    roles: frozenset[str] = frozenset()
    before: frozenset[str] = frozenset()
    """The roles that it has when it stands before a value."""
    after: frozenset[str] = frozenset()
    """The roles that it has when it stands after a value."""
    number: int = 0
    """The value of a number word."""
    month: int = 0
    units: frozenset[str] = frozenset()
    """Every unit that it may name: a pound is money or a weight."""


_UNKNOWN = Sense()


@dataclass(slots=True, eq=False)
class Token:
    """A number, a word, a mark, one letter of a script without spaces, or a phrase made of these."""

    kind: _Kind
    text: str
    gap: str = ""
    """The spaces before it."""
    points: frozenset[tuple[int, str]] = frozenset()
    """The vowel points that were taken out of `text`, with their places."""
    sense: Sense = _UNKNOWN

    @property
    def key(self) -> str:
        """The form in which words are compared, which is the same for all spellings of a word."""
        return _key(self.text)

    def has(self, *roles: str) -> bool:
        """Whether it has any of these roles."""
        return not self.sense.roles.isdisjoint(roles)


@dataclass(slots=True, eq=False, kw_only=True)
class Amount(Token):
    """A number with its sign, scale and unit, such as "-1.2 million dollars"."""

    value: Decimal
    """NaN for digits that make no one number, such as 6,7,8."""
    units: frozenset[str] = frozenset()
    digits: str = ""
    """The digits as written, unless they are scaled. Equal digits are equal numbers, whatever the decimal mark."""
    is_spelled: bool = False
    is_ordinal: bool = False

    @property
    def is_money(self) -> bool:
        return "money" in dimensions(self.units)

    @property
    def is_vague(self) -> bool:
        """Whether it is a word such as "one" or "second", which many sentences have without giving a number."""
        return self.is_spelled and (self.value == 1 or self.is_ordinal)

    def equals(self, other: "Amount") -> bool:
        """Whether the values are equal, after converting units. A number without a unit may be in any."""
        if self.units and other.units and not self.units & other.units:
            return other.value in converted(self.value, self.units, other.units)
        return self.value == other.value or (bool(self.digits) and self.digits == other.digits)

    def is_conversion_of(self, other: "Amount") -> bool:
        """Whether it is `other` in another unit, as nearly as its digits allow."""
        if self.units & other.units or self.value.is_nan():
            return False
        last_digit = Decimal(1).scaleb(int(self.value.as_tuple().exponent))
        return any(
            abs(self.value - exact) <= max(last_digit / 2, abs(exact) * _CONVERSION_ERROR)
            for exact in converted(other.value, other.units, self.units)
        )


@dataclass(slots=True, eq=False, kw_only=True)
class Date(Token):
    """A date with a day, a month and a year."""

    readings: frozenset[date]
    """The dates that it may mean: 03/04/2027 has two."""


@dataclass(slots=True, eq=False, kw_only=True)
class Name(Token):
    """Words that the check lists: an expected value, a rival or a mention. They have no other sense in the answer."""

    value: str = ""
    """The name as the check spells it. Empty for a mention."""
    is_rival: bool = False


Quantity = Amount | Date
NO_TOKEN = Token("mark", "", "\n")


def normalize(text: str) -> str:
    """The text in lower case, with ASCII digits, one kind of dash and one minus sign."""
    before, after = _rewrites()
    for pattern, replacement in before:
        text = pattern.sub(replacement, text)
    text = unicodedata.normalize("NFKC", text).casefold().translate(_PLAINER)
    for pattern, replacement in after:
        text = pattern.sub(replacement, text)
    return text


def tokenize(normalized: str) -> list[Token]:
    """Splits a normalized text into numbers, words, marks, and single letters of scripts without spaces."""
    tokens = []
    end = 0
    for match in _TOKEN.finditer(normalized):
        token = Token(cast(_Kind, match.lastgroup), match[0], normalized[end : match.start()])
        if not token.text.isascii():
            token.points = _points(token.text)
            token.text = unpointed(token.text)
        tokens.append(token)
        end = match.end()
    return tokens


def words(text: str) -> tuple[str, ...]:
    """A name's words, for comparing.

    They are without case, Latin accents, punctuation, a leading article, plurals, leading zeros and British spellings.
    """
    return tuple(token.key for token in name_tokens(text))


@lru_cache(maxsize=4096)
def name_tokens(text: str) -> tuple[Token, ...]:
    """The tokens by which a name is recognized: all but punctuation and a leading article."""
    found = [token for token in tokenize(normalize(text)) if is_significant(token)]
    has_article = len(found) > 1 and found[0].text in _ARTICLES
    return tuple(found[1:] if has_article else found)


def is_significant(token: Token) -> bool:
    return token.kind != "mark" or token.text == MINUS


def unpointed(text: str) -> str:
    """The text without Hebrew and Arabic vowel points."""
    return unicodedata.normalize("NFC", _VOWEL_POINT.sub("", unicodedata.normalize("NFD", text)))


def text_of(tokens: Iterable[Token]) -> str:
    return "".join((" " if token.gap else "") + token.text for token in tokens).strip(" ")


def at(tokens: Sequence[Token], index: int) -> Token:
    """The token at `index`, or `NO_TOKEN` beyond either end."""
    return tokens[index] if 0 <= index < len(tokens) else NO_TOKEN


@cache
def _rewrites() -> list[list[tuple["regex.Pattern[str]", _Replacement]]]:
    spelled_grades = [
        (rf"\b({_GRADE})[ -](?:{'|'.join(terms('answers', concept))})\b(?! ?\d)", rf"\1{sign}")
        for concept, sign in _GRADE_SIGNS.items()
    ]
    stages = (_BEFORE_NFKC, (*_AFTER_NFKC, *spelled_grades))
    return [[(regex.compile(pattern), replacement) for pattern, replacement in rules] for rules in stages]


def _points(word: str) -> frozenset[tuple[int, str]]:
    found = _VOWEL_POINT.finditer(unicodedata.normalize("NFD", word))
    return frozenset((point.start() - earlier, point[0]) for earlier, point in enumerate(found))


@lru_cache(maxsize=65536)
def _key(text: str) -> str:
    if text[:1].isdigit():
        return regex.sub(r"^0+(?=\d)|[,'](?=\d{3}\b)|\.0+$", "", text)
    key = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", text)))
    for pattern, replacement in _SPELLINGS:
        key = pattern.sub(replacement, key)
    return key
