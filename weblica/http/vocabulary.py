"""Finds the concepts of `vocabulary/requests.toml` in a label, a field's name or a part of an address."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from urllib.parse import unquote

from weblica.core.vocabulary import concepts, terms

Words = tuple[str, ...]

LONGEST_TEXT = 2000
_LONGEST_PHRASE = 7
_SHORTEST_WITHOUT_ACCENTS = 5
_SHORTEST_GLUED_VERB = 6
_CHARACTERS_PER_WORD = 3
"""In scripts that put no spaces between words."""

_WORD = re.compile(r"(?:[^\W\d_]|[\u0900-\u0963])+")  # Devanagari's vowel signs are no letters to `\w`
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_OPTIONAL_MARKS = re.compile(r"[\u0307\u0640\u064b-\u0652]")  # the dot of a lowered İ, and Arabic's vowel marks
_ALIKE = str.maketrans("ıیک", "iيك")
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_STROKES = str.maketrans("łđø", "ldo")


@dataclass(frozen=True)
class _Concept:
    phrases: frozenset[Words]
    english: frozenset[Words]
    unspaced: tuple[str, ...]
    """Terms that are looked for within words."""


@lru_cache(maxsize=8192)
def words_of(text: str) -> Words:
    """The words of a text, in lower case and without numbers. `/addToCart2` has the words add, to and cart."""
    text = unicodedata.normalize("NFKC", unquote(text[:LONGEST_TEXT]))
    text = _CAMEL_HUMP.sub(" ", text).casefold()
    return tuple(_WORD.findall(_OPTIONAL_MARKS.sub("", text).translate(_ALIKE)))


def is_term(text: str, *concepts: str) -> bool:
    """Whether the whole text is a term of one of the concepts."""
    return words_of(text) in _concept(concepts).phrases


def begins_with(text: str, *concepts: str) -> bool:
    words, phrases = words_of(text), _concept(concepts).phrases
    return any(words[:length] in phrases for length in _lengths(words))


def ends_with(text: str, *concepts: str) -> bool:
    words, phrases = words_of(text), _concept(concepts).phrases
    return any(words[-length:] in phrases for length in _lengths(words))


def mentions(text: str, *concepts: str) -> bool:
    """Whether a term stands anywhere in the text."""
    words, concept = words_of(text), _concept(concepts)
    for length in _lengths(words):
        if any(words[start : start + length] in concept.phrases for start in range(len(words))):
            return True
    return any(_unspaced_terms(words, concept))


@lru_cache(maxsize=8192)
def says(text: str, *concepts: str, others: int = 2) -> bool:
    """Whether the text is an order, and no title: a term with at most so many `others` words."""
    words, concept = words_of(text), _concept(concepts)
    if not any(rest <= others for rest in _words_beside_verb(words, concept)):
        return False
    is_harmless = begins_with(text, "harmless") or any(_unspaced_terms(words, _concept(("harmless",))))
    return not mentions(text, "explains") and (not is_harmless or mentions(text, "keeps"))


def _words_beside_verb(words: Words, concept: _Concept) -> Iterator[float]:
    """For each term that stands where a verb would, the number of other words in the text."""
    for length in _lengths(words):
        rest = len(words) - length
        if words[:length] in concept.phrases:
            yield rest
        # Many languages end an order with its verb. English does so only in names such as `item_delete`.
        if words[-length:] in concept.phrases and (rest <= 1 or words[-length:] not in concept.english):
            yield rest
    if words and _is_glued(words[0], concept):
        yield len(words)
    for term in _unspaced_terms(words, concept):
        yield (len("".join(words)) - len(term)) / _CHARACTERS_PER_WORD


def _is_glued(word: str, concept: _Concept) -> bool:
    """Whether a word is a verb joined to its object, as `deleteitem` and `removeall` are, but not `deleted`."""
    for end in range(_SHORTEST_GLUED_VERB, len(word) - 2):
        if (word[:end],) in concept.english and (word[end:] == "all" or len(word) - end > 3):
            return not word.endswith(("able", "tion", "tions", "ment", "ments"))
    return False


def _unspaced_terms(words: Words, concept: _Concept) -> Iterator[str]:
    joined = "".join(words)
    if _UNSPACED.search(joined):
        yield from (term for term in concept.unspaced if term in joined)


def _lengths(words: Words) -> range:
    return range(1, min(len(words), _LONGEST_PHRASE) + 1)


@cache
def _concept(names: tuple[str, ...]) -> _Concept:
    phrases = _phrases(term for name in names for term in terms("requests", name))
    english = _phrases(term for name in names for term in concepts("requests")[name]["en"])
    unspaced = tuple(words[0] for words in phrases if len(words) == 1 and _UNSPACED.search(words[0]))
    return _Concept(phrases, english, unspaced)


def _phrases(listed: Iterable[str]) -> frozenset[Words]:
    spaced = {words for term in listed for spelling in _spellings(term) if (words := words_of(spelling))}
    return frozenset(spaced | {("".join(words),) for words in spaced})


def _spellings(term: str) -> set[str]:
    if len(term) < _SHORTEST_WITHOUT_ACCENTS:
        return {term}
    letters = unicodedata.normalize("NFD", term.translate(_STROKES))
    return {term, term.translate(_UMLAUTS), re.sub(r"[\u0300-\u036f]", "", letters)}
