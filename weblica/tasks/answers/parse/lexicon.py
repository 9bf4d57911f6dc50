"""Gives words their senses: from Weblica's vocabulary, and from CLDR for months, units and number words.

A sense depends on the language, because short words collide. "No" denies in English but not in Portuguese, and "due"
is a number only in Italian.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, reduce
from itertools import product
from typing import Any

import regex
from babel import Locale, localedata
from unicode_rbnf import FormatPurpose, RbnfEngine

from weblica.core.vocabulary import concepts
from weblica.tasks.answers.parse.tokens import Sense, Token, normalize, text_of, unpointed
from weblica.tasks.answers.parse.units import UNITS

LATIN = ("en", "de", "fr", "es", "pt", "it", "nl", "pl", "cs", "sv", "tr", "id", "vi")
LANGUAGES = (*LATIN, "ru", "uk", "ja", "zh", "ko", "ar", "fa", "hi", "th")

_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}]")
_SCALES = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "ten_thousand": 10**4,
    "lakh": 10**5,
    "million": 10**6,
    "crore": 10**7,
    "hundred_million": 10**8,
    "billion": 10**9,
    "trillion": 10**12,
}
_SPELLED = {
    "cardinal": (FormatPurpose.CARDINAL, [*range(100), *range(100, 1000, 100)]),
    "nth": (FormatPurpose.ORDINAL, range(1, 32)),
}

_Senses = dict[str, Sense]
"""The senses of one phrase, by language."""


def merge_phrases(tokens: Sequence[Token], default_language: str) -> tuple[list[Token], str]:
    """Merges each known phrase into one token that has its sense. Also returns the text's language."""
    is_latin = not _OTHER_SCRIPT.search("".join(token.text for token in tokens))
    lexicon = _lexicon(LATIN if is_latin else LANGUAGES)  # loading the other scripts doubles the time
    known = [lexicon.phrases_at(tokens, index) for index in range(len(tokens))]
    language = _detect_language(known, default_language)
    result: list[Token] = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        length = 1
        for size, senses in known[index]:
            text = text_of(tokens[index : index + size])
            if sense := _choose_sense(text, senses, (language, default_language, "en")):
                token = Token(token.kind if size == 1 else "phrase", text, token.gap, token.points, sense)
                length = size
                break
        result.append(token)
        index += length
    return result, language


@cache
def has_decimal_comma(language: str) -> bool:
    return bool(Locale(language).number_symbols["latn"]["decimal"] == ",")


class _Lexicon:
    """The known phrases of some languages, sorted so that they can be searched by prefix."""

    def __init__(self, languages: tuple[str, ...]) -> None:
        self._senses: dict[str, _Senses] = {}
        for language in ("any", *languages):
            for phrase, sense in _phrases(language).items():
                self._senses.setdefault(phrase, {})[language] = sense
        self._sorted = sorted(self._senses)

    def phrases_at(self, tokens: Sequence[Token], start: int) -> list[tuple[int, _Senses]]:
        """The known phrases that begin at `start`, with their lengths in tokens, longest first."""
        found = []
        phrase = ""
        for index in range(start, len(tokens)):
            token = tokens[index]
            if type(token) is not Token:
                break
            text = token.text.removeprefix("0") or "0"  # for 03月
            phrase = f"{phrase} {text}" if phrase and token.gap else phrase + text
            position = bisect_left(self._sorted, phrase)
            if position == len(self._sorted) or not self._sorted[position].startswith(phrase):
                break  # no known phrase begins so
            if phrase in self._senses:
                found.append((index - start + 1, self._senses[phrase]))
        return found[::-1]


_lexicon = cache(_Lexicon)


def _detect_language(known: list[list[tuple[int, _Senses]]], default_language: str) -> str:
    """The language that has the most of these phrases. Units have no vote, as all abbreviate them alike."""
    votes: Counter[str] = Counter()
    for phrases in filter(None, known):
        _, senses = phrases[0]
        if "any" not in senses:
            votes.update(language for language, sense in senses.items() if sense.roles)
    return max((default_language, *LANGUAGES), key=votes.__getitem__)


def _choose_sense(phrase: str, senses: _Senses, preferred: tuple[str, ...]) -> Sense | None:
    """The sense in the first preferred language. Another language's counts if the phrase is too long for chance."""
    found = [senses[language] for language in preferred if language in senses][:1]
    if not found and len(phrase) >= (2 if _OTHER_SCRIPT.match(phrase) else 5):
        found = list(senses.values())
    if not found:
        found = [sense for sense in senses.values() if sense.units and not sense.roles and not phrase.isascii()]
    if "any" in senses:
        found.append(senses["any"])
    return reduce(_union, found) if found else None


def _union(one: Sense, other: Sense) -> Sense:
    return Sense(
        one.roles | other.roles,
        one.before | other.before,
        one.after | other.after,
        one.number or other.number,
        one.month or other.month,
        one.units | other.units,
    )


@cache
def _phrases(language: str) -> dict[str, Sense]:
    entries = [*_vocabulary(language), *_unit_words(language)]
    if language != "any":
        entries += [*_months(language), *_weekdays(language), *_unit_names(language), *_number_words(language)]
    folded = unpointed(normalize("\n".join(phrase for phrase, _ in entries))).split("\n")
    phrases: dict[str, Sense] = {}
    for phrase, (_, sense) in zip(folded, entries, strict=True):
        phrase = " ".join(phrase.split())
        earlier = phrases.get(phrase)
        if earlier is None:
            phrases[phrase] = sense
        elif not (sense.units and earlier.roles & {"common", "article"}):  # "10 in stock" has no inches
            phrases[phrase] = _union(earlier, sense)
    return phrases


def _vocabulary(language: str) -> Iterator[tuple[str, Sense]]:
    for concept, terms in concepts("answers").items():
        roles = frozenset({"scale" if concept in _SCALES else concept})
        for term in terms.get(language, ()):
            before = frozenset() if term.startswith("…") else roles  # "…" stands for the value
            after = frozenset() if term.endswith("…") else roles
            sense = Sense(roles, before, after, number=_SCALES.get(concept, 0))
            phrase = term.strip("… ")
            spaces = (" ", "-", "") if " " in phrase else (" ",)
            yield from ((phrase.replace(" ", space), sense) for space in spaces)


def _unit_words(language: str) -> Iterator[tuple[str, Sense]]:
    for names, terms in concepts("units").items():
        for term in terms.get(language, ()):
            yield term, Sense(units=frozenset(names.split()))
        if language == "any":
            yield from ((code, Sense(units=frozenset({code}))) for code in names.split() if code.isupper())


def _months(language: str) -> Iterator[tuple[str, Sense]]:
    roles = frozenset({"month"})
    for context, width in product(("format", "stand-alone"), ("wide", "abbreviated")):
        for month, name in Locale(language).months[context][width].items():
            yield name.rstrip("."), Sense(roles, month=month)
    if language == "en":
        yield "sept", Sense(roles, month=9)


def _weekdays(language: str) -> Iterator[tuple[str, Sense]]:
    for width in ("wide", "abbreviated") if language == "en" else ("wide",):
        for name in Locale(language).days["format"][width].values():
            yield name, Sense(frozenset({"weekday"}))


def _unit_names(language: str) -> Iterator[tuple[str, Sense]]:
    data: dict[Any, Any] = localedata.load(language)
    all_patterns = localedata.LocaleDataDict(data)["unit_patterns"]
    for name, unit in UNITS.items():
        lengths = all_patterns[f"{unit.dimension}-{name}"]
        patterns = {pattern for length in ("long", "short") for pattern in lengths[length].values()}
        for pattern in sorted(patterns):
            if pattern.startswith("{0}") and not pattern.startswith("{0}/"):
                yield pattern.removeprefix("{0}").rstrip("."), Sense(units=frozenset({name}))


def _number_words(language: str) -> Iterator[tuple[str, Sense]]:
    engine = RbnfEngine.for_language(language)
    for role, (purpose, numbers) in _SPELLED.items():
        with suppress(ValueError):  # CLDR has no ordinals for some languages
            for number in numbers:
                sense = Sense(frozenset({role}), number=number)
                spellings = engine.format_number(number, purpose).text_by_ruleset.values()
                yield from ((spelling, sense) for spelling in dict.fromkeys(spellings) if not spelling[0].isdigit())
