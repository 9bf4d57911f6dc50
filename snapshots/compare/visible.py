"""The words that a page shows, without those in which any two instances of an app differ: times and drawn ids."""

import re

from w3lib.html import remove_tags_with_content, replace_entities, replace_tags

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


def masked_words(text: str) -> tuple[str, ...]:
    return tuple(_ID.sub(_mask_id, _TIME.sub("<time>", " ".join(text.split()))).split())


def words_of_html(html: str) -> tuple[str, ...]:
    return masked_words(replace_entities(replace_tags(remove_tags_with_content(html, ("script", "style")), " ")))


def _mask_id(found: re.Match[str]) -> str:
    return "<id>" if "-" in found[0] or is_drawn(found[0]) else found[0]
