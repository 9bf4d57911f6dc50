"""Tells an answer that gives its value in a sentence from one that lists candidates in the hope of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import regex

from weblica.tasks.answers.claims.instruction import Instruction
from weblica.tasks.answers.claims.qualifiers import is_content, is_numeric
from weblica.tasks.answers.parse.tokens import Amount, Name, Quantity, Token, at, text_of

SPARE_WORDS = 12
"""How many words an answer may have that are not the expected ones, the instruction's or those of any sentence."""
SPARE_WORDS_AN_ITEM = 4
"""As many more for each item of a list, which may have a remark."""
_LONGEST_REMARK = 24
_LONGEST_RUN = 3

_SENTENCE_MARKS = frozenset(".。!?:()[]")
_SEPARATORS = _SENTENCE_MARKS | frozenset(",、;|/\n•·・")
_SENTENCE_ROLES = ("common", "copula", "denial", "unlike", "but", "to", "from", "more_than", "less_than")
_NEEDS_NO_SPACE = regex.compile(r"[\p{Han}\p{Katakana}]")


@dataclass
class _Segment:
    """What stands between two separators."""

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
        """With nothing of a sentence about it."""
        return all(token.has("article") or not token.has(*_SENTENCE_ROLES) for token in self.tokens)

    def has(self, *roles: str) -> bool:
        return any(token.has(*roles) for token in self.tokens)


def why_more_than_asked(
    tokens: Sequence[Token], indices: Sequence[int], instruction: Instruction, items: int
) -> str | None:
    """The values stand at these places. `items` is how many are expected."""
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
    """The shape of an answer around the tokens that give its values."""

    def __init__(self, values: set[Token], instruction: Instruction, is_list: bool) -> None:
        self._values, self._asked, self.is_list = values, instruction, is_list
        self._has_numbers = any(map(is_numeric, values))
        self._has_names = any(isinstance(value, Name) for value in values)
        self._is_choice = any(isinstance(value, Name) and instruction.has_text(value.text) for value in values)

    def is_spare(self, token: Token) -> bool:
        is_word = is_content(token) or isinstance(token, Quantity)
        return is_word and token not in self._values and not self._asked.has(token)

    def without_remarks(self, tokens: Sequence[Token]) -> tuple[list[Token], list[Sequence[Token]]]:
        """The answer without what it has in brackets, and that. Brackets around a value are no remark."""
        kept, remarks, index = [], [], 0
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
        """A part without a value that names something, and stands as one more member would."""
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
        """As in "red green blue black". A name may have a word or two beside it, as in "blue paint"."""
        # Only English has enough of its common words listed for a part without any to be surely no sentence.
        is_no_sentence = segment.is_bare and self._asked.language == "en" and text_of(segment.tokens).isascii()
        most = 1 if is_no_sentence else _LONGEST_RUN
        if self.is_list and segment.has_dash:  # as in "Oak - sold by the plank"
            most = SPARE_WORDS_AN_ITEM
        run, has_name = 0, False
        for token in segment.tokens:
            if token in self._values:
                has_name = isinstance(token, Name)
            elif token.kind == "word" and self.is_spare(token):
                run += 1
            else:
                run, has_name = 0, False
            if has_name and run > most:
                return True
        return False

    def _leads_list(self, segment: _Segment, following: _Segment) -> bool:
        """As "Elm" does in "Elm. Oak.", "It is Elm, Oak" and "Elm and Oak are the woods"."""
        if not following.has_value:
            return False
        if segment.is_bare and following.is_bare:
            return True
        if not following.is_listed or not self._may_be_candidate(segment.tokens[-1]):
            return False
        return following.is_bare or (segment.is_bare and following.tokens[0] in self._values)

    def _continues_list(self, last: _Segment, segment: _Segment) -> bool:
        """As "Elm" does in "It is Oak, Elm" and "Oak and Elm are the woods", but not in "cheaper than Ash and Elm"."""
        if segment.lead == ":" or last.has("unlike"):
            return False
        is_apposition = segment.lead == "," and segment.tokens[0].has("article") and not last.is_bare
        if is_apposition and last.has_value and not at(last.tokens, len(last.tokens) - 2).has("article"):
            return False  # "It is by Ann Lee, an editor"
        is_joined = segment.is_listed and segment.lead not in (",", "\n") and last.has_value and last.is_bare
        return segment.is_bare or (is_joined and self._may_be_candidate(segment.tokens[0]))

    def _may_be_candidate(self, token: Token) -> bool:
        """The instruction's words may, where it offers the value among others. A price is no candidate for a name."""
        if isinstance(token, Quantity):
            is_detail = not isinstance(token, Amount) or bool(token.units)
            return not self._asked.has(token) and (self._has_numbers or not is_detail)
        if isinstance(token, Name):
            return token.is_rival
        return self._has_names and is_content(token) and (self._is_choice or not self._asked.has(token))

    def _frame(self, segment: _Segment) -> tuple[str, ...]:
        """Its words but for those that name something."""
        kept = (token for token in segment.tokens if token not in self._values and not self._may_be_candidate(token))
        return tuple(token.key for token in kept)


def _is_or(token: Token) -> bool:
    return token.has("or") and not token.has("article")


def _is_spaced_off(last: Token, token: Token) -> bool:
    """A space parts the members of a list where words need none."""
    return bool(token.gap and _NEEDS_NO_SPACE.match(last.text[-1]) and _NEEDS_NO_SPACE.match(token.text))
