"""Compares a replayed screen with the app's, apart from what must differ: clocks, ids and the history of reading."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Indel

from weblica.browser import scripts
from weblica.core.observation import Observation
from weblica.env.session import Session
from weblica.http.findings import History
from weblica.snapshots.compare.visible import masked_words

_SHOWN = 80
_CONTEXT = 4
FIND_HISTORIES = f"({scripts.source('histories', 'weblica.env.apps')}\n)"
_HISTORY_TEXTS = f"starts => {FIND_HISTORIES}(starts).map(element => element.innerText)"


class Change(NamedTuple):
    """A place where two screens differ, after the words that come `before` it."""

    before: str
    real: str
    replayed: str


@dataclass(frozen=True)
class MaskedScreen:
    """A screen's address, title and text as words, with `<time>` and `<id>` for what no two instances share."""

    words: tuple[str, ...]

    @classmethod
    def of(cls, seen: Observation, histories: Sequence[str] = ()) -> "MaskedScreen":
        text = " ".join(seen.text.split())
        for history in histories:
            text = text.replace(" ".join(history.split()), "", 1)
        return cls(masked_words(f"{seen.url} | {seen.title} | {text}"))

    def changes(self, replayed: "MaskedScreen") -> list[Change]:
        """Where the replayed screen differs from this one, which is the app's."""
        return [
            Change(
                " ".join(self.words[max(0, here.start - _CONTEXT) : here.start])[-_SHOWN:],
                " ".join(self.words[here]),
                " ".join(replayed.words[there]),
            )
            for here, there in self._hunks(replayed)
        ]

    def difference(self, replayed: "MaskedScreen") -> str | None:
        """The first of the `changes`, in words."""
        if self == replayed:
            return None
        before, real, shown = self.changes(replayed)[0]
        place = f"after {before!r}" if before else "as its address"
        return f"{place}, the app shows {_quoted(real)} and replay {_quoted(shown)}"

    def varies_wherever(self, again: "MaskedScreen", replayed: "MaskedScreen") -> bool:
        """Whether the app's own screen on another instance differs from this one in each place where replay's does."""
        varying = [here for here, _ in self._hunks(again)]
        return all(
            any(here.start <= other.stop and other.start <= here.stop for other in varying)
            for here, _ in self._hunks(replayed)
        )

    def _hunks(self, other: "MaskedScreen") -> list[tuple[slice, slice]]:
        opcodes = Indel.opcodes(self.words, other.words).as_list()
        runs = (list(run) for is_equal, run in groupby(opcodes, lambda each: each[0] == "equal") if not is_equal)
        return [(slice(run[0][1], run[-1][2]), slice(run[0][3], run[-1][4])) for run in runs]


async def masked_screen(session: Session, seen: Observation, histories: Sequence[History]) -> MaskedScreen:
    """`seen` is what the session shows now."""
    texts = await session.page.call(_HISTORY_TEXTS, [history.start for history in histories]) if histories else None
    return MaskedScreen.of(seen, texts or ())


def _quoted(text: str) -> str:
    return repr(text[:_SHOWN]) if text else "nothing"
