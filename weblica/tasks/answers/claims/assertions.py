"""Tells whether an answer asserts a value, or only bounds it, denies it, guesses it or lists it among candidates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import regex

from weblica.tasks.answers.claims.instruction import Instruction
from weblica.tasks.answers.claims.qualifiers import (
    bound_on,
    denial_of,
    is_content,
    is_numeric,
    is_value,
    joins_range,
    next_index,
    rest_of_clause,
    text_between,
)
from weblica.tasks.answers.parse.text import parse_text
from weblica.tasks.answers.parse.tokens import Amount, Date, Name, Quantity, Token, at, text_of

SPARE_WORDS = 12
"""How many content words an answer may have that are neither expected nor in the instruction."""
SPARE_WORDS_AN_ITEM = 4
"""How many more it may have for each item of a list, since an item may come with a remark."""
_LONGEST_REMARK = 24
_LONGEST_RUN = 3
_NEAR_YEARS = 5

_SENTENCE_MARKS = frozenset(".。!?:()[]")
_SEPARATORS = _SENTENCE_MARKS | frozenset(",、;|/\n•·・")
_SENTENCE_ROLES = ("common", "copula", "denial", "unlike", "but", "to", "from", "more_than", "less_than")
_NEEDS_NO_SPACE = regex.compile(r"[\p{Han}\p{Katakana}]")


def why_not_asserted(
    tokens: Sequence[Token], index: int, instruction: Instruction, expected_bound: str | None = None
) -> str | None:
    """Why the value at `index` is denied or only a bound. The expected value's own bound is allowed."""
    if denial := denial_of(tokens, index, instruction.denies):
        return f'it denies the value, with "{denial.text}"'
    if _picks_another_item(tokens, index, instruction):
        return f'it speaks of another item, "{text_between(tokens, index, index + 1)}"'
    bound = bound_on(tokens, index) if is_numeric(tokens[index]) else None
    if not bound or bound.kind == expected_bound:
        return None
    if expected_bound is None and bound.kind in instruction.allowed_bounds(tokens[index], at(tokens, index + 1)):
        return None
    what = "an estimate" if bound.kind == "about" else "a bound"
    return f'it gives {what}, "{bound.phrase}", not a value'


def why_doubted(tokens: Sequence[Token], indices: Sequence[int], instruction: Instruction) -> str | None:
    """Why the answer as a whole guesses, asks, retracts or offers a choice. Its values are at `indices`."""
    is_no = any(token.has("no") for token in parse_text(tokens[indices[0]].text).tokens)  # "No, it is not."
    for index, token in enumerate(tokens):
        if token.has("guess") and not instruction.has(token):
            return f'it is a guess, with "{token.text}"'
        if token.has("denial") and not is_no and _takes_back(tokens, index, instruction, is_late=index > indices[0]):
            return f'it takes the value back, with "{token.text}"'
    for index in indices:
        value = tokens[index]
        if at(tokens, next_index(tokens, index, 1)).text == "?" and not (
            isinstance(value, Name) and "?" in value.value
        ):
            return "it asks, and does not state"
        far_denials = [token for token in rest_of_clause(tokens, index, -1) if "denial" in token.sense.before]
        if far_denials and isinstance(value, Name) and not instruction.denies:  # "It is not true that it is Oak."
            return f'it denies the value, with "{far_denials[0].text}"'
        for step in (-1, 1):
            joiner = next_index(tokens, index, step, also=",(")
            if at(tokens, joiner).has("or"):
                return f'it offers a choice, "{text_between(tokens, index, next_index(tokens, joiner, step))}"'
    return None


def why_one_of_several(tokens: Sequence[Token], index: int, instruction: Instruction, values: set[Token]) -> str | None:
    """Why the number or date at `index` is only one of a range or a row, as in "10 to 12" and "8 9 10"."""
    for step in (-1, 1):
        near = next_index(tokens, index, step)
        if step == 1 and is_content(at(tokens, near)) and at(tokens, near + 1).has("or", "to"):
            near += 1  # 10 pages or 12
        if at(tokens, near).text == "," and at(tokens, near + step).has("or", "and"):
            near += step
        joiner = at(tokens, near)
        is_range = joins_range(joiner)
        is_row = joiner.has("and") or joiner.text in (",", "、", ";", "-", "~", "/")
        far = next_index(tokens, near, step) if is_range or is_row else near
        other = at(tokens, far)
        is_repeated = not is_range and instruction.has(other) and not isinstance(at(tokens, far + step), Amount)
        if is_repeated or not _is_alike(tokens[index], other, step):
            continue
        if other not in values or (joiner.has("or") and other.text != tokens[index].text):
            return f'it gives more than one value, "{text_between(tokens, index, far)}"'
    return None


def _picks_another_item(tokens: Sequence[Token], index: int, instruction: Instruction) -> bool:
    """Whether the value is the 10 of "the 10th book has 9 pages", where the instruction asks about "the ninth book"."""
    value, noun = tokens[index], at(tokens, index + 1)
    if not isinstance(value, Amount) or not value.is_ordinal or not is_content(noun):
        return False
    asks_for_another = any(
        isinstance(asked, Amount) and asked.is_ordinal and not asked.equals(value) and following.key == noun.key
        for asked, following in pairwise(instruction.tokens)
    )
    counts = (token for token in tokens if isinstance(token, Amount) and not token.is_ordinal and not token.units)
    return asks_for_another and any(not count.equals(value) and not count.is_vague for count in counts)


def _takes_back(tokens: Sequence[Token], index: int, instruction: Instruction, is_late: bool) -> bool:
    """Whether the denial at `index` can only deny the answer: "10. Actually, no", or "Not these: Oak, Elm".

    `is_late` says that it comes after the first value.
    """
    earlier, later = rest_of_clause(tokens, index, -1), rest_of_clause(tokens, index, 1)
    if not is_late and at(tokens, index + len(later) + 1).text != ":":
        return False
    if is_content(at(tokens, index + 1)) or (
        is_content(at(tokens, index - 1)) and "denial" in tokens[index].sense.after
    ):
        return False
    named = [token for token in (*earlier, *later) if is_content(token) or is_value(token)]
    is_the_question = (
        is_late and not instruction.denies and all(is_content(token) and instruction.has(token) for token in named)
    )
    return not named or is_the_question  # "Oak, which is not the wood"


def _is_alike(value: Token, other: Token, step: int) -> bool:
    """Whether `other`, which stands in that direction from `value`, could answer the same question."""
    if isinstance(value, Date):
        if not isinstance(other, Amount):
            return isinstance(other, Date)
        is_day = not other.units - {"day"} and other.value in range(1, 32)
        years = {
            day.year + offset for day in value.readings for offset in range(-_NEAR_YEARS, _NEAR_YEARS + 1) if offset
        }
        is_year = not other.units and other.value in years
        return (is_day and (step < 0 or other.is_ordinal)) or is_year
    if ":" in value.text:
        return other.kind == "number" and ":" in other.text
    if not isinstance(other, Amount) or other.is_vague:
        return False
    units = value.units if isinstance(value, Amount) else frozenset()
    return not other.units or bool(other.units & units)


@dataclass
class _Segment:
    """The tokens between two separators."""

    lead: str = "."
    """The separator before it."""
    tokens: list[Token] = field(default_factory=list)
    has_value: bool = False
    has_dash: bool = False

    @property
    def is_listed(self) -> bool:
        """Whether it follows a comma, "and" or the like, and not the end of a sentence."""
        return self.lead not in _SENTENCE_MARKS

    @property
    def is_bare(self) -> bool:
        """Whether it has none of the function words that would make it a sentence, articles aside."""
        return all(token.has("article") or not token.has(*_SENTENCE_ROLES) for token in self.tokens)

    def has(self, *roles: str) -> bool:
        return any(token.has(*roles) for token in self.tokens)


def why_more_than_asked(
    tokens: Sequence[Token], indices: Sequence[int], instruction: Instruction, items: int
) -> str | None:
    """Why the answer says too much besides its values, which are at `indices`. It should give `items` values."""
    finder = _CandidateFinder({tokens[index] for index in indices}, instruction, is_list=items > 1)
    spare = sum(0.5 if token.kind == "letter" else 1 for token in tokens if finder.is_spare(token))
    if spare > SPARE_WORDS + (SPARE_WORDS_AN_ITEM * items if finder.is_list else 0):
        return "it has too many other words to tell what it claims"

    tokens, remarks = finder.without_remarks(tokens)
    for remark in remarks:
        members = [segment for segment in finder.segments(remark) if segment.is_bare]
        if at(remark, 0).has("and", "or") or len(members) > 2:
            return f'it adds "{text_of(remark)}" in brackets'
    for token in tokens:
        if _is_or(token) and not instruction.has(token) and token.kind != "letter":
            return f'it offers a choice, with "{token.text}"'
    segments = list(finder.segments(tokens))
    if other := finder.other_candidate(segments):
        return f'it also lists "{text_of(other.tokens)}"'
    for segment in segments:
        if finder.is_word_pile(segment):
            return f'it puts other words beside the value, "{text_of(segment.tokens)}"'
    return None


class _CandidateFinder:
    """Looks for other candidates in an answer, given the tokens that are its expected values."""

    def __init__(self, values: set[Token], instruction: Instruction, is_list: bool) -> None:
        self._values = values
        self._instruction = instruction
        self.is_list = is_list
        self._has_numbers = any(map(is_numeric, values))
        self._has_names = any(isinstance(value, Name) for value in values)
        self._is_choice = any(isinstance(value, Name) and instruction.has_text(value.text) for value in values)

    def is_spare(self, token: Token) -> bool:
        is_word = is_content(token) or isinstance(token, Quantity)
        return is_word and token not in self._values and not self._instruction.has(token)

    def without_remarks(self, tokens: Sequence[Token]) -> tuple[list[Token], list[Sequence[Token]]]:
        """The tokens outside brackets, and the remarks inside them. Brackets around a value are no remark."""
        kept = []
        remarks = []
        index = 0
        while index < len(tokens):
            ahead = tokens[index + 1 : index + _LONGEST_REMARK] if tokens[index].text in ("(", "[") else ()
            length = next((count for count, token in enumerate(ahead) if token.text in (")", "]")), None)
            if length is None or self._values.intersection(ahead[:length]):
                kept.append(tokens[index])
                index += 1
            else:
                remarks.append(ahead[:length])
                index += length + 2
        return kept, remarks

    def segments(self, tokens: Sequence[Token]) -> Iterator[_Segment]:
        segment = _Segment()
        for token in tokens:
            is_separator = token.text in _SEPARATORS or token.has("and") or _is_or(token)
            if segment.tokens and (is_separator or _is_spaced_off(segment.tokens[-1], token)):
                yield segment
                segment = _Segment(token.text if is_separator else " ")
            if not is_separator and token.kind != "mark":
                segment.tokens.append(token)
                segment.has_value |= token in self._values
            segment.has_dash |= token.text == "-"
        if segment.tokens:
            yield segment

    def other_candidate(self, segments: list[_Segment]) -> _Segment | None:
        """A segment that has no expected value, but names something and stands where a list's member would."""
        segments = [_Segment(), *segments, _Segment()]
        with_value = [index for index, segment in enumerate(segments) if segment.has_value]
        frames = {self._frame(segments[index]) for index in with_value} - {()}
        has_labels = any(segments[index + 1].lead == ":" for index in with_value)  # as in "Oak: $12"
        asides = 0
        for index, segment in enumerate(segments):
            if (
                segment.has_value
                or segment.has("denial", "unlike")
                or not any(map(self._may_be_candidate, segment.tokens))
            ):
                continue
            last, following = segments[index - 1], segments[index + 1]
            if following.lead == ":" and not has_labels and not (index > with_value[0] and segment.lead == ","):
                continue  # a heading
            if self._frame(segment) in frames and segment.lead != ":":
                return segment  # "It is Oak. It is Elm."
            if index < with_value[0]:
                if (has_labels and segment.is_bare and following.lead == ":") or self._leads_list(segment, following):
                    return segment
            elif self._continues_list(last, segment):
                return segment
            elif segment.is_listed and any(map(self.is_spare, segment.tokens)):
                asides += 1
                if self.is_list or asides > 1:
                    return segment
        return None

    def is_word_pile(self, segment: _Segment) -> bool:
        """Whether a name is among unconnected words, as in "red green blue". "Blue paint" is fine."""
        # Only for English does the vocabulary have enough function words to be sure that this is no sentence.
        is_no_sentence = segment.is_bare and self._instruction.language == "en" and text_of(segment.tokens).isascii()
        most = 1 if is_no_sentence else _LONGEST_RUN
        if self.is_list and segment.has_dash:  # as in "Oak - sold by the plank"
            most = SPARE_WORDS_AN_ITEM
        run = 0
        has_name = False
        for token in segment.tokens:
            if token in self._values:
                has_name = isinstance(token, Name)
            elif token.kind == "word" and self.is_spare(token):
                run += 1
            else:
                run = 0
                has_name = False
            if has_name and run > most:
                return True
        return False

    def _leads_list(self, segment: _Segment, following: _Segment) -> bool:
        """Whether it begins a list, as "Elm" does in "Elm. Oak.", "It is Elm, Oak" and "Elm and Oak are woods"."""
        if not following.has_value:
            return False
        if segment.is_bare and following.is_bare:
            return True
        if not following.is_listed or not self._may_be_candidate(segment.tokens[-1]):
            return False
        return following.is_bare or (segment.is_bare and following.tokens[0] in self._values)

    def _continues_list(self, last: _Segment, segment: _Segment) -> bool:
        """Whether it continues a list, as "Elm" does in "It is Oak, Elm", but not in "cheaper than Ash and Elm"."""
        if segment.lead == ":" or last.has("unlike"):
            return False
        is_apposition = segment.lead == "," and segment.tokens[0].has("article") and not last.is_bare
        if is_apposition and last.has_value and not at(last.tokens, len(last.tokens) - 2).has("article"):
            return False  # "It is by Ann Lee, an editor"
        is_joined = segment.is_listed and segment.lead not in (",", "\n") and last.has_value and last.is_bare
        return segment.is_bare or (is_joined and self._may_be_candidate(segment.tokens[0]))

    def _may_be_candidate(self, token: Token) -> bool:
        """Whether the token could be another answer. A price could not, if a name was asked for.

        A word of the instruction could only if the instruction offers the expected value among options.
        """
        if isinstance(token, Quantity):
            is_detail = not isinstance(token, Amount) or bool(token.units)
            return not self._instruction.has(token) and (self._has_numbers or not is_detail)
        if isinstance(token, Name):
            return token.is_rival
        return self._has_names and is_content(token) and (self._is_choice or not self._instruction.has(token))

    def _frame(self, segment: _Segment) -> tuple[str, ...]:
        """The segment's words without those that name something: "it is" for "it is Oak"."""
        kept = (token for token in segment.tokens if token not in self._values and not self._may_be_candidate(token))
        return tuple(token.key for token in kept)


def _is_or(token: Token) -> bool:
    return token.has("or") and not token.has("article")


def _is_spaced_off(last: Token, token: Token) -> bool:
    """Whether a space lies between two letters that need none. It then separates the members of a list."""
    return bool(token.gap and _NEEDS_NO_SPACE.match(last.text[-1]) and _NEEDS_NO_SPACE.match(token.text))
