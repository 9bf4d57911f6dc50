"""Compares a replayed screen with the app's, apart from what must differ: clocks, ids and the history of reading."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from weblica.core.observation import Observation
from weblica.env.session import Session
from weblica.http.findings import History
from weblica.snapshots.redaction.secrecy import is_drawn

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_UNIT = r"(?:sec(?:ond)?|min(?:ute)?|hour|day|week|month|year)s?"
_MOMENT = "|".join(
    (
        r"\d{4}[-/.]\d\d[-/.]\d\dT?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d\b",
        rf"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{{0,6}},? )?(?:{_DAY}\.? {_MONTH}|{_MONTH} {_DAY})(?:,? \d{{4}})?\b",
        r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?!\d)(?: ?[ap]\.?m\b\.?)?|\d\d? ?[ap]\.m\.|(?:noon|midnight)\b",
        rf"(?:(?:\d+|an?|a few|less than an?)\s{_UNIT},? ?)+ago\b|last {_UNIT}\b|(?:(?:just )?now|today|yesterday)\b",
        r"\d+(?:\.\d+)? ?(?:ms|µs)\b|1\d{9}(?:\d{3})?\b",
    )
)
_TIME = re.compile(rf"(?<![\w.])(?:{_MOMENT})(?:(?:,? |,? at )?(?:{_MOMENT}))*", re.IGNORECASE)
_ID = re.compile(r"(?<![A-Za-z0-9])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[A-Za-z0-9]{12,})")
_SHOWN = 80
_HISTORY_TEXTS = """starts => starts.flatMap(start => {
  const template = document.createElement("template");
  template.innerHTML = start;
  const model = template.content.firstElementChild;
  const isAlike = element => [...model.attributes].every(({name, value}) => element.getAttribute(name) === value);
  return model ? [...document.getElementsByTagName(model.tagName)].filter(isAlike).map(each => each.innerText) : [];
})"""


@dataclass(frozen=True)
class MaskedScreen:
    """A screen's address, title and text as words, with `<time>` and `<id>` for what no two instances share."""

    words: tuple[str, ...]

    @classmethod
    def of(cls, seen: Observation, histories: Sequence[str] = ()) -> "MaskedScreen":
        text = " ".join(seen.text.split())
        for history in histories:
            text = text.replace(" ".join(history.split()), "", 1)
        masked = _ID.sub(_mask_id, _TIME.sub("<time>", f"{seen.url} | {seen.title} | {text}"))
        return cls(tuple(masked.split()))

    def difference(self, replayed: "MaskedScreen") -> str | None:
        """The first place where the replayed screen differs from this one, which is the app's."""
        if self == replayed:
            return None
        changes = SequenceMatcher(None, self.words, replayed.words).get_opcodes()
        _, real_start, real_stop, start, stop = next(change for change in changes if change[0] != "equal")
        real, shown = " ".join(self.words[real_start:real_stop]), " ".join(replayed.words[start:stop])
        before = " ".join(self.words[max(0, real_start - 4) : real_start])[-_SHOWN:]
        place = f"after {before!r}" if before else "as its address"
        return f"{place}, the app shows {_quoted(real)} and replay {_quoted(shown)}"


async def masked_screen(session: Session, seen: Observation, histories: Sequence[History]) -> MaskedScreen:
    """`seen` is what the session shows now."""
    texts = await session.page.call(_HISTORY_TEXTS, [history.start for history in histories]) if histories else None
    return MaskedScreen.of(seen, texts or ())


def _mask_id(found: re.Match[str]) -> str:
    return "<id>" if "-" in found[0] or is_drawn(found[0]) else found[0]


def _quoted(text: str) -> str:
    return repr(text[:_SHOWN]) if text else "nothing"
