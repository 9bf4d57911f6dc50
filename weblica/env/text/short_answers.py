"""Whether two short answers are the same, apart from case, articles, spacing and the punctuation that means nothing."""

import re
import unicodedata
from decimal import Decimal

_TO_ASCII = str.maketrans("−‐‒–—―➖⁄♯", "-------/#")
_ARTICLES = ("a", "an", "the")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_NUMBER = re.compile(r"[+-]?\d*\.?\d+")
_MARKS = re.compile(
    r"""
    (?P<meant>
        (?<!\w) - (?=\.?\d)         # -5
      | (?<![^\W\d]) \. (?=\d)      # 3.14 and .5, but not No.5
      | (?<=\d) / (?=\d)            # 1/2
      | (?<=\w) [\#-] (?!\w)        # C# and B-
      | [+<>=≤≥≠≈~±♭]
    )
    | (?P<parting> (?<=\d) [^\w\s] (?=\d))  # 3:30 is not 330
    | [^\w\s] | _
    """,
    re.VERBOSE,
)


def is_match(given: str, expected: str) -> bool:
    currencies = _currencies(given), _currencies(expected)
    if all(currencies) and currencies[0] != currencies[1]:
        return False
    plain = _normalize(given), _normalize(expected)
    if all(map(_NUMBER.fullmatch, plain)):
        return Decimal(plain[0]) == Decimal(plain[1])
    return plain[0] == plain[1]


def _currencies(answer: str) -> set[str]:
    return {sign for sign in unicodedata.normalize("NFKC", answer) if unicodedata.category(sign) == "Sc"}


def _normalize(answer: str) -> str:
    """The answer without case, currency signs, articles and idle punctuation.

    A last word stays even if it is an article, as in "vitamin A". An answer of punctuation alone stays too, or all such
    answers would be equal.
    """
    folded = unicodedata.normalize("NFKC", answer).casefold().translate(_TO_ASCII)
    unpriced = folded.translate(dict.fromkeys(map(ord, _currencies(folded))))
    bare = _MARKS.sub(_replace_mark, _THOUSANDS.sub("", unpriced)).split()
    return " ".join([word for word in bare[:-1] if word not in _ARTICLES] + bare[-1:] or folded.split())


def _replace_mark(mark: re.Match[str]) -> str:
    is_part_of_a_letter = unicodedata.category(mark[0])[0] not in "PS"  # as the vowel signs of Hindi are
    if mark["meant"] or is_part_of_a_letter:
        return mark[0]
    return " " if mark["parting"] else ""
