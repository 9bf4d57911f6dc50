"""Compares two responses of one recording, apart from noise and history, and finds the edit between them."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from weblica.core.exchange import Exchange, header
from weblica.http.findings import Edit, History, edited, with_least_history
from weblica.http.kinds import template_of
from weblica.http.spellings import to_text
from weblica.snapshots.compare.responses import NoisyText, mask_noise

MOST_PASSAGES = 8
LONGEST_EDIT = 8000
_CONTEXT = 8
"""How many neighbouring pieces may be taken to make a passage unique."""
_NOISE_CONTEXT = 3
_SLACK_S = 90
_HALF_DAY = 12 * 60
_FURTHEST_MINUTES = 14
"""Under a quarter of an hour, the usual step between appointments."""
_CHANGES_OF_CASE = 2

_PIECE = re.compile(r'<?(?:[^<,\n]|,(?!\\?")|\n(?=\s*<))*[,\n]?')
_LONG_WORD = re.compile(
    r"(?![A-Za-z][a-z]{2,}(?:[_-]?[A-Z]?[a-z]{2,}+|[_-]\d+)++(?![\w-]))(?<![\w-])[\w-]{20,}", re.ASCII
)
_MOMENT = re.compile(
    r"(?<![\d:])(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:\.\d+)?)?|(?<![\w.])(?P<stamp>\d{10})(?:\d{3})?\b"
)
_CLASSES = re.compile(r'(?<=\sclass=")[^"<>]+')
_AGE_OR_DURATION = re.compile(
    r"(&lt;)?\b\d+(\.\d+)? ?(ms|µs)\b|\b\d+\s(second|minute)s?\sago\b|\b(just )?now\b", re.IGNORECASE
)


@dataclass(frozen=True)
class Answer:
    """What is compared of a response."""

    head: str
    """Its status, and where it redirects."""
    body: bytes
    clock: float
    template: str


def answer_of(exchange: Exchange, body: bytes) -> Answer:
    clock = 0.0
    with suppress(ValueError, OverflowError):
        clock = parsedate_to_datetime(header(exchange.headers, "date")).timestamp()
    return Answer(
        f"{exchange.status} {header(exchange.headers, 'location')}", body, clock, template_of(exchange.request.url)
    )


class Hunk(NamedTuple):
    """A run of pieces in the old text, and the run that stands for it in the new one."""

    old: slice
    new: slice


@dataclass(frozen=True)
class Diff:
    """Two texts, cut at tags, lines and JSON's fields, and the places where they really differ."""

    old: list[str]
    new: list[str]
    hunks: list[Hunk]

    @property
    def share(self) -> float:
        """How much of the longer text has changed."""
        changed = sum(max(len(self.old[old]), len(self.new[new])) for old, new in self.hunks)
        return changed / max(len(self.old), len(self.new), 1)

    @property
    def only_adds(self) -> bool:
        old = Counter(_shape(piece) for hunk in self.hunks for piece in self.old[hunk.old])
        return old < Counter(_shape(piece) for hunk in self.hunks for piece in self.new[hunk.new])


class Comparer:
    """Knows the noise of one site: tokens, the times of this recording, and what was seen to vary by itself."""

    def __init__(self) -> None:
        self.histories: tuple[History, ...] = ()
        self._began = time.time()
        self._noisy_places: set[tuple[str, ...]] = set()

    def same(self, one: Answer, other: Answer) -> bool:
        if not self._is_noise(one.head, other.head, one, other):
            return False
        return one.body == other.body or not any(self._hunks(self._pieces(one), self._pieces(other), one, other))

    def diff(self, one: Answer, other: Answer) -> Diff:
        old, new = self._pieces(one), self._pieces(other)
        return Diff(old, new, list(self._hunks(old, new, one, other)))

    def learn_noise(self, one: Answer, again: Answer) -> None:
        """Takes two responses to one request in one state. A place where only a number or an order differs is noise."""
        diff = self.diff(one, again)
        for old, new in diff.hunks:
            if list(map(_shape, diff.old[old])) == list(map(_shape, diff.new[new])):
                self._noisy_places.update(_place(one, diff.old, index) for index in range(old.start, old.stop))

    def is_recent(self, value: str) -> bool:
        """Whether the value holds a time from this recording."""
        return any(map(self._is_recent, _MOMENT.finditer(value)))

    def explains(self, edit: Edit, before: Answer, after: Answer) -> bool:
        body = edited(before.body, edit)
        return body is not None and self.same(replace(before, body=body), after)

    def edit_between(self, before: Answer, after: Answer) -> Edit | None:
        """A few small replacements that turn one into the other, if there are such."""
        diff = self.diff(before, after)
        hunks = _merged(diff.hunks)
        if not 0 < len(hunks) <= MOST_PASSAGES:
            return None
        whole = "".join(diff.old)
        edit = tuple(filter(None, (_passage(diff, hunk, whole) for hunk in hunks)))
        texts = [text for pair in edit for text in pair]
        is_small = sum(map(len, texts)) <= min(LONGEST_EDIT, len(whole) + len(after.body))
        is_text = all(text.encode(errors="ignore").decode() == text for text in texts)
        return edit if is_small and is_text and self.explains(edit, before, after) else None

    def _pieces(self, answer: Answer) -> list[str]:
        return list(filter(None, _PIECE.findall(to_text(with_least_history(answer.body, self.histories)))))

    def _hunks(self, old: list[str], new: list[str], one: Answer, other: Answer) -> Iterator[Hunk]:
        for change, old_start, old_stop, new_start, new_stop in Levenshtein.opcodes(old, new).as_list():
            if change == "replace":  # which is always piece for piece
                for here, there in zip(range(old_start, old_stop), range(new_start, new_stop), strict=True):
                    is_known = _place(one, old, here) in self._noisy_places and _shape(old[here]) == _shape(new[there])
                    if not is_known and not self._is_noise(old[here], new[there], one, other):
                        yield Hunk(slice(here, here + 1), slice(there, there + 1))
            elif change != "equal":
                yield Hunk(slice(old_start, old_stop), slice(new_start, new_stop))

    def _is_noise(self, old: str, new: str, one: Answer, other: Answer) -> bool:
        if old == new:
            return True
        moments = zip(_MOMENT.finditer(old), _MOMENT.finditer(new), strict=False)
        if all(mine[0] == theirs[0] or self._are_of_one_event(mine, theirs) for mine, theirs in moments):
            old, new = (_MOMENT.sub("<time>", text) for text in (old, new))
        old, new = (_CLASSES.sub(_in_order, text) for text in (old, new))
        old, new = (_AGE_OR_DURATION.sub("", text) for text in (old, new))
        old, new = (_LONG_WORD.sub(_mask_drawn, text) for text in (old, new))
        old, new = mask_noise(NoisyText(old, one.clock), NoisyText(new, other.clock))
        return old.split() == new.split()

    def _is_recent(self, moment: re.Match[str]) -> bool:
        """Whether it can be a time since the recording began. The site's time zone is not known, so no hour counts."""
        first, last = self._began - _SLACK_S, time.time() + _SLACK_S
        if moment["stamp"]:
            return first <= int(moment["stamp"]) <= last
        return (int(moment["minute"]) - first // 60) % 60 <= last // 60 - first // 60

    def _are_of_one_event(self, one: re.Match[str], other: re.Match[str]) -> bool:
        """Whether two times may be those at which two runs of this recording did the same thing."""
        if not self._is_recent(one) or not self._is_recent(other):
            return False
        if one["stamp"] or other["stamp"]:
            return bool(one["stamp"] and other["stamp"])
        gap = abs(60 * (int(one["hour"]) - int(other["hour"])) + int(one["minute"]) - int(other["minute"])) % _HALF_DAY
        return min(gap, _HALF_DAY - gap) <= min((time.time() - self._began + _SLACK_S) / 60, _FURTHEST_MINUTES)


def _in_order(classes: re.Match[str]) -> str:
    """An app that keeps an element's classes in a set lists them in another order in each instance."""
    return " ".join(sorted(classes[0].split()))


def _mask_drawn(found: re.Match[str]) -> str:
    """Masks a word whose case changes too often for it to be a name."""
    return f"<{len(found[0])}>" if len(re.findall(r"[^A-Z][A-Z]", found[0])) >= _CHANGES_OF_CASE else found[0]


def _shape(piece: str) -> str:
    """The piece without its numbers, and without the order of its words, which a site may take from a hash table."""
    return " ".join(sorted(re.findall(r'[^\s,"]+', re.sub(r"\w*\d\w*", "0", piece))))


def _place(answer: Answer, pieces: Sequence[str], index: int) -> tuple[str, ...]:
    return answer.template, *map(_shape, pieces[max(0, index - _NOISE_CONTEXT) : index + 1])


def _merged(hunks: list[Hunk]) -> list[Hunk]:
    """Joins hunks that lie so near that the context of one would reach into the other."""
    merged: list[Hunk] = []
    for old, new in hunks:
        if merged and old.start - merged[-1].old.stop <= _CONTEXT:
            first = merged.pop()
            old, new = slice(first.old.start, old.stop), slice(first.new.start, new.stop)
        merged.append(Hunk(old, new))
    return merged


def _passage(diff: Diff, hunk: Hunk, whole: str) -> tuple[str, str] | None:
    """The hunk's old and new text, with the least context that makes the old one unique."""
    old, new = hunk
    for size in range(_CONTEXT + 1):
        for left in range(min(size, old.start), -1, -1):
            before = "".join(diff.old[old.start - left : old.start])
            after = "".join(diff.old[old.stop : old.stop + size - left])
            passage = before + "".join(diff.old[old]) + after
            if passage and whole.count(passage) == 1:
                return passage, before + "".join(diff.new[new]) + after
    return None
