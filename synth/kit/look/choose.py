"""A style is a bias over independent traits. A site's look is one draw from it."""

import re
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from weblica.synth.kit.category import categories
from weblica.synth.kit.description import Description
from weblica.synth.kit.look.colours import Tone, draw_brand, make_tones
from weblica.synth.kit.look.pictures import Painter, choose_motif
from weblica.synth.kit.look.tables import read_styles, read_table
from weblica.synth.site import SiteSpec

_TRAITS, _WORDS = read_styles(), read_table("words")
_DEFAULTS = _TRAITS.pop("any")
STYLES = tuple(_TRAITS)

_KIT = files("weblica.synth.kit")
_SHEETS = ("base", "shells", "cards", "leads", "blocks", "pages")
_DENSITIES = {"dense": (13, 10, 10, 30), "snug": (14, 16, 14, 36), "easy": (15, 20, 18, 40), "airy": (16, 28, 22, 44)}


@dataclass(frozen=True)
class Look:
    style: str
    traits: Mapping[str, str]
    """One value of each trait in styles/any.toml."""
    blocks: tuple[str, ...]
    """What follows the lead on the first page."""
    words: Mapping[str, str]
    tones: Mapping[str, Tone]
    paint: Painter

    @property
    def files(self) -> dict[str, bytes]:
        """The fonts' licence asks to travel with them."""
        return {"fonts/OFL.txt": (_KIT / "fonts" / "OFL.txt").read_bytes()}

    @property
    def css(self) -> str:
        """With its fonts inside, which saves their requests."""
        traits = self.traits
        size, gap, pad, control = _DENSITIES[traits["density"]]
        radius = int(traits["radius"])
        lengths = {"size": size, "gap": gap, "pad": pad, "control-height": control, "width": int(traits["width"])}
        lengths |= {"radius": radius, "radius-small": min(radius, 8)}
        tokens = {name: f"{length}px" for name, length in lengths.items()} | {
            "font": f'"{traits["font"]}",sans-serif',
            "font-head": f'"{traits["heads"]}",sans-serif',
            "scale": traits["scale"],
            **{f"page-{name}": colour for name, colour in self.tones["surface"].items()},
            "brand": self.tones["brand"]["bg"],
        }
        rules = [_rule(":root", tokens | self.tones["page"])]
        rules += [_rule(f".tone-{name}", tone) for name, tone in self.tones.items()]
        rules += [_rule(".w-pop,dialog", self.tones["surface"] | {"control-height": f"{control}px"})]
        fonts = (face for family in dict.fromkeys((traits["font"], traits["heads"])) for face in _faces(family))
        return "\n".join((*fonts, *rules, *map(_sheet, _SHEETS)))


def choose_look(description: Description, spec: SiteSpec) -> Look:
    rng, archetype = spec.rng("look"), description.brand.archetype
    style, lead = _deal(archetype, choose_motif(description), spec)
    if (asked := description.style.strip().lower()) in STYLES:
        style, lead = asked, rng.choice(_options(asked)["lead"])
    options = _options(style)
    traits = {name: rng.choice(values) for name, values in options.items()} | {"lead": lead}
    traits["heads"] = traits["font"] if traits["heads"] == "same" else traits["heads"]

    brand = draw_brand(rng, traits["scheme"], traits["strength"], int(traits["hue"]) + rng.uniform(-8, 8))
    if re.fullmatch(r"#[0-9a-fA-F]{6}", description.colour):
        brand = description.colour.lower()
    blocks = (traits["second"], *rng.sample(options["blocks"], min(len(options["blocks"]), rng.randint(3, 4))))
    phrases = _WORDS["any"] | _WORDS.get(archetype, {})
    words = {
        name: rng.choice(text.split("|")).replace("{things}", description.entity.plural)
        for name, text in phrases.items()
    }
    tones = make_tones(rng, traits["scheme"], brand)
    paint = Painter(description, spec, brand, traits["backdrop"])
    return Look(style, traits, tuple(dict.fromkeys(blocks)), words, tones, paint)


def _deal(archetype: str, motif: str, spec: SiteSpec) -> tuple[str, str]:
    """The style and the lead that fit the site and that its neighbours have had least, going by their categories."""
    round_, place = divmod(spec.number, len(STYLES))
    earlier = [replace(spec, number=number) for number in range(spec.number - place, spec.number)]
    subjects = [(one.archetype, one.picture) for one in (other.deal(categories(), "category") for other in earlier)]
    rng, styles, leads = replace(spec, number=round_).rng("styles"), Counter[str](), Counter[str]()
    for subject in (*subjects, (archetype, motif)):
        ranks = {name: (styles[name], -fit, rng.random()) for name in STYLES if (fit := _fit(name, *subject))}
        style = min(ranks, key=ranks.__getitem__)
        lead = min(_options(style)["lead"], key=lambda name: (leads[name], rng.random()))
        styles[style] += 1
        leads[lead] += 1
    return style, lead


def _options(style: str) -> dict[str, list[str]]:
    return {name: text.split() for name, text in (_DEFAULTS | _TRAITS[style]).items()}


def _fit(style: str, archetype: str, motif: str) -> int:
    suits, made_for, never = (_TRAITS[style].get(name, "").split() for name in ("suits", "made_for", "never"))
    if archetype in never or motif in never:
        return 0
    return 2 if motif in made_for else int(archetype in suits)


def _rule(selector: str, tokens: Mapping[str, str]) -> str:
    return f"{selector}{{{';'.join(f'--{name}:{value}' for name, value in tokens.items())}}}"


def _faces(family: str) -> Iterator[str]:
    """A family has a bold, a regular or both. Each stands for all weights near it, so that none is faked."""
    found = [file for weight in (400, 600, 700) if (file := _KIT / "fonts" / f"{family}-{weight}.woff2").is_file()]
    for file, weights in zip(found, ("100 500", "501 900") if len(found) > 1 else ("100 900",), strict=True):
        source = f"url(data:font/woff2;base64,{b64encode(file.read_bytes()).decode()})"
        yield f'@font-face{{font-family:"{family}";font-weight:{weights};src:{source}}}'


@cache
def _sheet(name: str) -> str:
    return (_KIT / "styles" / f"{name}.css").read_text(encoding="utf-8")
