"""The syntax of the category files: phrases, which expand to text, and specifications of values.

In a phrase, `a|b` and `[a|b]` are alternatives, `<2..9>` is a number, `{Place}` draws from the words of that name, and
`{place}` does so in lower case. A value is `a|b|c` (a choice), `40..220 cm`, `0.5..9.5 kg`, `$100..900 by 10`,
`date -30..90` (days from today) or `code AB-##@` (digits and a letter). With `~` in front, it grows with its record.
"""

import random
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from weblica.synth.kit.description import Kind
from weblica.synth.site import TODAY

_RANGE = re.compile(r"(~?)(\$|date )?(-?[\d.]+?)\.\.(-?\d+(?:\.(\d+))?)(?: by ([\d.]+))? ?(.*)")
_INNERMOST_GROUP = re.compile(r"\[([^][]*)\]")
_KINDS: dict[str, Kind] = {"$": "money", "date ": "date", "": "number"}
_A_BEFORE_VOWEL = re.compile(r"\b([Aa]) (?=[aeiouAEIOU])(?!(?i:uni|eu|one|us[eu]|uk|ut))")


def alternatives(phrase: str) -> list[str]:
    """The phrase's outermost alternatives."""
    found = [""]
    depth = 0
    for part in re.split(r"([][|])", phrase):
        depth += (part == "[") - (part == "]")
        if part == "|" and not depth:
            found.append("")
        else:
            found[-1] += part
    return [each for each in found if each]


def lower(text: str) -> str:
    """The text in lower case, except that abbreviations keep their capitals."""
    return re.sub(r"\b[A-Z](?=[a-z])", lambda letter: letter[0].lower(), text)


@dataclass(frozen=True)
class PhraseExpander:
    """Expands phrases at random, with a category's `words` for the names in braces."""

    rng: random.Random
    words: Mapping[str, str]

    def say(self, phrase: str, **given: str) -> str:
        """One expansion of the phrase. The `given` values fill their names as plain text, and are not expanded."""
        text = self._expand(phrase)
        text = re.sub(r"\{(\w+)\}", lambda name: _cased(name[1], given[name[1].lower()]), text)
        return _A_BEFORE_VOWEL.sub(r"\1n ", text).strip()

    def several(self, phrase: str, count: int, **given: str) -> list[str]:
        """Expansions of up to `count` different alternatives."""
        options = alternatives(phrase)
        return [self.say(each, **given) for each in self.rng.sample(options, min(count, len(options)))]

    def _expand(self, phrase: str) -> str:
        text = f"[{phrase}]"
        while _INNERMOST_GROUP.search(text):
            text = _INNERMOST_GROUP.sub(lambda group: self.rng.choice(group[1].split("|")), text)
        text = re.sub(r"<(\d+)\.\.(\d+)>", lambda ends: str(self.rng.randint(int(ends[1]), int(ends[2]))), text)
        return re.sub(r"\{(\w+)\}", self._draw, text)

    def _draw(self, name: re.Match[str]) -> str:
        pool = self.words.get(name[1].lower())
        return name[0] if pool is None else _cased(name[1], self._expand(pool))


def _cased(name: str, text: str) -> str:
    return text if name[0].isupper() else lower(text)


@dataclass(frozen=True)
class ValueSpec:
    """The values that an attribute or a fact can take."""

    kind: Kind
    unit: str = ""
    options: tuple[str, ...] = ()
    """The options of a choice, or the one pattern of a code."""
    least: float = 0
    most: float = 0
    step: float = 1
    decimals: int = 0
    grows: bool = False

    @classmethod
    def parse(cls, text: str) -> "ValueSpec":
        if text.startswith("code "):
            return cls("code", options=(text.removeprefix("code "),))
        if not (found := _RANGE.fullmatch(text)):
            return cls("choice", options=tuple(alternatives(text)))
        grows, sign, least, most, fraction, step, unit = found.groups("")
        decimals = len(fraction)
        return cls(
            _KINDS[sign], unit, (), float(least), float(most), float(step or 10**-decimals), decimals, bool(grows)
        )

    def draw(self, rng: random.Random, size: float = 0.5) -> str:
        """`size`, from 0 to 1, is shared by all values of one record, so that a large house is also a dear one."""
        if self.kind == "choice":
            return rng.choice(self.options)
        if self.kind == "code":
            signs = {"#": "123456789", "@": "ABCDEFGHJKLMNPRSTVWXYZ"}
            return "".join(rng.choice(signs.get(sign, sign)) for sign in self.options[0])
        share = 0.75 * size + 0.25 * rng.random() if self.grows else rng.random()
        if self.grows and self.least > 0:  # most things are cheap or small, and a few are not
            value = self.least * (self.most / self.least) ** share
        else:
            value = self.least + (self.most - self.least) * share
        value = self.least + round((value - self.least) / self.step) * self.step
        if self.kind == "date":
            return (TODAY + timedelta(days=value)).date().isoformat()
        return f"{value:.{self.decimals}f}"
