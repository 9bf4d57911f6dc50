"""Finds names in a text: as whole words, in any spelling, and not as a part of a longer name."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile

import regex

from weblica.tasks.answers.claims.instruction import Instruction
from weblica.tasks.answers.claims.qualifiers import is_content
from weblica.tasks.answers.parse.tokens import (
    LETTER,
    Name,
    Token,
    at,
    is_significant,
    name_tokens,
    normalize,
    text_of,
    tokenize,
)

_MENTION = "\ufffc"
_WORD_EDGE = regex.compile(rf"(?<!\d[.,](?=\d)|\d(?=[.,]\d)|(?:{LETTER}|\d)(?={LETTER}|\d))")
_NUMBERING = regex.compile(r"(?m)^[ \t]*(\d{1,3})[.)] (?=\S)")
_MARKUP = (
    (regex.compile(r"<([a-z_]{1,20})>([^<]*+)</\1>", regex.IGNORECASE), r" \2 "),
    (regex.compile(r"\[([^\[\]]++)\]\((?:https?://|/)[^\s()]*+\)"), r"\1"),
    (regex.compile(r"(?<=[^\d\s]) (?:->|=>|→) "), ": "),
)
"""Tags, Markdown links and arrows, each with its replacement. Their `>` would be read as a bound."""
_ARABIC_PREFIX = regex.compile(r"^(?:و(?=...)|و?[بكف](?=ال))")
_SCRIPTS = [
    regex.compile(script) for script in (r"[\p{Han}\p{Katakana}ー]", r"\p{Hiragana}", r"\p{Hangul}", r"\p{Thai}")
]
_UNMISTAKABLE = regex.compile(r"\p{Han}{4,}")


def is_named(text: str, value: str) -> bool:
    """Whether the value stands in the text at all."""
    wanted = name_tokens(value)
    return any(find_spans(cached_tokens(text), wanted)) if wanted else value.casefold() in text.casefold()


@lru_cache(maxsize=16)
def cached_tokens(text: str) -> list[Token]:
    return tokenize(normalize(text))


def answer_tokens(answer: str, mentions: Iterable[str]) -> list[Token]:
    """The answer's tokens, without markup or a list's numbering. Each mention is masked as one token."""
    for pattern, replacement in _MARKUP:
        answer = pattern.sub(replacement, answer)
    text = normalize(answer).replace(_MENTION, " ")
    numbers = _NUMBERING.findall(text)
    if len(numbers) > 1 and numbers == [str(number + 1) for number in range(len(numbers))]:
        text = _NUMBERING.sub("", text)
    for mention in sorted((" ".join(normalize(mention).split()) for mention in mentions), key=len, reverse=True):
        if mention and mention.split()[0] in text:
            text = _mask_mention(mention, text)
    return [Name("phrase", "…", token.gap) if token.text == _MENTION else token for token in tokenize(text)]


def merge_names(tokens: Sequence[Token], names: list[tuple[str, bool]]) -> list[Token]:
    """Merges each name, given with whether it is a rival, into one token. The longest wins: "navy blue", not "blue"."""
    result = list(tokens)
    keys = {token.key for token in tokens}
    for name, is_rival in sorted(names, key=lambda pair: (-len(name_tokens(pair[0])), pair[1])):
        wanted = name_tokens(name)
        if wanted and (wanted[0].key in keys or not wanted[0].text.isascii()):
            for start, end in reversed(list(find_spans(result, wanted))):
                text = text_of(result[start:end])
                result[start:end] = [Name("phrase", text, result[start].gap, value=name, is_rival=is_rival)]
    return result


def find_spans(tokens: Sequence[Token], wanted: Sequence[Token]) -> Iterator[tuple[int, int]]:
    """The start and end of each place where the wanted words stand in a row, ignoring punctuation."""
    indices = [index for index, token in enumerate(tokens) if is_significant(token)]
    start = 0
    while wanted and start + len(wanted) <= len(indices):
        if all(_is_same_word(tokens[indices[start + offset]], word) for offset, word in enumerate(wanted)):
            yield indices[start], indices[start + len(wanted) - 1] + 1
            start += len(wanted)
        else:
            start += 1


def enclosing_word(tokens: Sequence[Token], index: int, instruction: Instruction) -> str | None:
    """The longer word that the name at `index` is only a part of, if there is one.

    For example, 東京都 for 京都, "A-4" for "A", and "minus 3 points" for "3 points".
    """
    name, before, after = tokens[index], at(tokens, index - 1), at(tokens, index + 1)
    if name.text[0].isdigit() and "minus" in before.sense.before:
        return text_of([before, name])
    if name.text[-1].isdigit() and (after.has("scale") or "minus" in after.sense.after):
        return text_of([name, after])
    code = at(tokens, index + 2) if after.text == "-" and not after.gap else after
    if name.text[-1].isascii() and name.text[-1].isalpha() and code.text[:1].isdigit() and not code.gap:
        return text_of([name, after] if code is after else [name, after, code])
    if name.text == "a" and is_content(after) and not before.has("article"):
        return text_of([name, after])  # the article, not the grade A
    if _UNMISTAKABLE.fullmatch(name.text):
        return None
    if (
        not name.gap
        and _continues(name.text[0], before)
        and not instruction.has_text(_adjacent_letters(tokens, index, -1))
    ):
        return before.text + name.text
    unknown = sum(1 for _ in takewhile(is_content, tokens[index + 1 : index + 5]))
    if before.has("coverb") and unknown in (2, 3):
        return None
    if (
        not after.gap
        and _continues(name.text[-1], after)
        and not instruction.has_text(_adjacent_letters(tokens, index, 1))
    ):
        return name.text + after.text
    return None


def _mask_mention(mention: str, text: str) -> str:
    def replacement(found: "regex.Match[str]") -> str:
        is_whole = all(_WORD_EDGE.match(text, edge) for edge in found.span())
        return _MENTION if is_whole else found[0]

    return regex.sub(r"\s+".join(map(regex.escape, mention.split())), replacement, text)


def _is_same_word(given: Token, wanted: Token) -> bool:
    """Compares two words. Vowel points may be left out but not changed, and Arabic prefixes "and" and "in"."""
    if type(given) is not Token:
        return False
    if given.key == wanted.key:
        return given.points <= wanted.points or wanted.points <= given.points
    return not given.text.isascii() and not given.points and _ARABIC_PREFIX.sub("", given.text) == wanted.text


def _continues(edge: str, neighbour: Token) -> bool:
    """Whether the neighbour continues a word, which without spaces ends at a new script or a known word."""
    is_known = isinstance(neighbour, Name) or (type(neighbour) is Token and not is_content(neighbour))
    return not is_known and any(script.match(edge) and script.match(neighbour.text) for script in _SCRIPTS)


def _adjacent_letters(tokens: Sequence[Token], index: int, step: int) -> str:
    """The next one or two unknown letters in that direction. Most Chinese words have two."""
    near, far = at(tokens, index + step), at(tokens, index + 2 * step)
    pair = [near, far] if is_content(far) else [near]
    return text_of(pair[::step])
