"""The grammar that instructions need: lists, ordinals, nouns for labels, and superlatives."""

import re
from collections.abc import Iterable, Sequence

from weblica.synth.kit.records import SiteAttribute, Value

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_EXTREMES = {
    "time|duration|length|distance|experience|life|wait": ("shortest", "longest"),
    "size|area|capacity|disk|memory|storage": ("smallest", "largest"),
    "height|width|depth": ("smallest", "greatest"),
}
_PLURAL = re.compile(r"[^sui]s$|^(people|staff)$")
_NO_NOUN = re.compile(
    r"^(how|who|what|when|where|is|has|in|for|best|good)\b|(?<!e)ed$|\b(in|on|by|for|to|from|with|at|of|since|until"
    r"|built|made|due|available|left|sold|friendly|serves|sleeps|fits|starts|ends|opens|closes|departs|expires)$|\W$"
)


def quoted_list(names: Iterable[str]) -> str:
    return listed([f'"{name}"' for name in names])


def listed(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


def capitalized(text: str) -> str:
    return text[0].upper() + text[1:]


def lowered(text: str) -> str:
    """The text as it stands in the middle of a sentence. "ISBN" and "I" stay as they are."""
    first = text.split(" ")[0]
    return text[0].lower() + text[1:] if first[1:].islower() or first == "A" else text


def ordinal(number: int) -> str:
    if number <= len(_ORDINALS):
        return _ORDINALS[number - 1]
    suffix = "th" if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def noun(of: SiteAttribute | Value) -> str:
    """A label as a singular noun: "price", "number of lessons", '"Published" date'."""
    label = of.name if isinstance(of, SiteAttribute) else of.label
    has_unit = bool(of.unit) if isinstance(of, SiteAttribute) else of.shown.replace(",", "") != of.bare
    if _NO_NOUN.search(label.lower()):
        return f'"{label}" date' if of.kind == "date" else f'"{label}" value'
    if not _PLURAL.search(label.lower()):
        return lowered(label)
    return f"number of {lowered(label)}" if of.kind == "number" and not has_unit else f'"{label}" value'


def extreme(attribute: SiteAttribute, highest: bool, of_two: bool = False) -> str:
    """Words for one end of an attribute's range: "lowest price", or with `of_two`, "lower price"."""
    fitting = (words for label, words in _EXTREMES.items() if re.search(rf"\b({label})$", noun(attribute)))
    words = ("earliest", "latest") if attribute.kind == "date" else next(fitting, ("lowest", "highest"))
    word = words[highest].removesuffix("st") + "r" if of_two else words[highest]
    return f"{word} {noun(attribute)}"
