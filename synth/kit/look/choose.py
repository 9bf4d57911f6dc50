"""Chooses a site's look. A style lists the values that each trait may take, and a look is one draw of every trait."""

import re
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from weblica.synth.kit import data
from weblica.synth.kit.category import categories
from weblica.synth.kit.description import Description
from weblica.synth.kit.look.colours import Tone, draw_brand, make_tones
from weblica.synth.kit.look.pictures import Painter, choose_motif
from weblica.synth.site import SiteSpec

STYLE_TRAITS: dict[str, dict[str, str]] = {
    name: traits
    for file in ("any", "shop", "directory", "booking", "media", "institution", "app")
    for name, traits in data.read_table(f"look/styles/{file}.toml").items()
}
"""Each style's traits, and under "any" the defaults. The order of the files decides which style a seed draws."""
STYLES = tuple(name for name in STYLE_TRAITS if name != "any")

_WORDS = data.read_table("look/words.toml")
_SHEETS = ("base", "shells", "cards", "leads", "blocks", "pages")
_DENSITIES = {"dense": (13, 10, 10, 30), "snug": (14, 16, 14, 36), "easy": (15, 20, 18, 40), "airy": (16, 28, 22, 44)}


@dataclass(frozen=True)
class Look:
    """One site's layout, palette, type and pictures."""

    style: str
    traits: Mapping[str, str]
    """One value of each trait in styles/any.toml."""
    blocks: tuple[str, ...]
    """The blocks that follow the lead, which is the large opening block of the start page."""
    words: Mapping[str, str]
    tones: Mapping[str, Tone]
    paint: Painter

    @property
    def files(self) -> dict[str, bytes]:
        """The files that go with the style sheet. The fonts' licence must travel with them."""
        return {"fonts/OFL.txt": (data.FOLDER / "fonts" / "OFL.txt").read_bytes()}

    @property
    def css(self) -> str:
        """The style sheet, with its fonts inlined to save their requests."""
        traits = self.traits
        size, gap, pad, control = _DENSITIES[traits["density"]]
        radius = int(traits["radius"])
        lengths = {
            "size": size,
            "gap": gap,
            "pad": pad,
            "control-height": control,
            "width": int(traits["width"]),
            "radius": radius,
            "radius-small": min(radius, 8),
        }
        tokens = {name: f"{length}px" for name, length in lengths.items()} | {
            "font": f'"{traits["font"]}",sans-serif',
            "font-head": f'"{traits["heads"]}",sans-serif',
            "scale": traits["scale"],
            **{f"page-{name}": colour for name, colour in self.tones["surface"].items()},
            "brand": self.tones["brand"]["bg"],
        }
        rules = [
            _rule(":root", tokens | self.tones["page"]),
            *(_rule(f".tone-{name}", tone) for name, tone in self.tones.items()),
            _rule(".w-pop,dialog", self.tones["surface"] | {"control-height": f"{control}px"}),
        ]
        sheets = (data.read_text(f"styles/{name}.css") for name in _SHEETS)
        fonts = (face for family in dict.fromkeys((traits["font"], traits["heads"])) for face in _faces(family))
        return "\n".join((*fonts, *rules, *sheets))


def choose_look(description: Description, spec: SiteSpec) -> Look:
    """The description's own style and colour are used if they are valid."""
    rng = spec.rng("look")
    style = description.style.strip().lower()
    if style in STYLES:
        lead = rng.choice(style_options(style)["lead"])
    else:
        style, lead = _deal(description.brand.archetype, choose_motif(description), spec)
    options = style_options(style)
    traits = {name: rng.choice(values) for name, values in options.items()} | {"lead": lead}
    traits["heads"] = traits["font"] if traits["heads"] == "same" else traits["heads"]

    brand = draw_brand(rng, traits["scheme"], traits["strength"], int(traits["hue"]) + rng.uniform(-8, 8))
    if re.fullmatch(r"#[0-9a-fA-F]{6}", description.colour):
        brand = description.colour.lower()
    blocks = (traits["second"], *rng.sample(options["blocks"], min(len(options["blocks"]), rng.randint(3, 4))))
    phrases = _WORDS["any"] | _WORDS.get(description.brand.archetype, {})
    words = {
        name: rng.choice(text.split("|")).replace("{things}", description.entity.plural)
        for name, text in phrases.items()
    }
    tones = make_tones(rng, traits["scheme"], brand)
    paint = Painter(description, spec, brand, traits["backdrop"])
    return Look(style, traits, tuple(dict.fromkeys(blocks)), words, tones, paint)


def _deal(archetype: str, motif: str, spec: SiteSpec) -> tuple[str, str]:
    """The fitting style and lead that the run's earlier sites have used least.

    Sites are made independently, so the earlier ones' choices are worked out again from their categories.
    """
    round_, place = divmod(spec.number, len(STYLES))
    earlier = [
        replace(spec, number=number).deal(categories(), "category")
        for number in range(spec.number - place, spec.number)
    ]
    subjects = [(one.archetype, one.picture) for one in earlier]
    rng = replace(spec, number=round_).rng("styles")
    uses = Counter[tuple[str, str]]()
    for subject in (*subjects, (archetype, motif)):
        fits = {name: _fit(name, *subject) for name in STYLES}
        style = min(filter(fits.get, STYLES), key=lambda name: (uses["style", name], -fits[name], rng.random()))
        lead = min(style_options(style)["lead"], key=lambda name: (uses["lead", name], rng.random()))
        uses.update([("style", style), ("lead", lead)])
    return style, lead


def style_options(style: str) -> dict[str, list[str]]:
    """The values that each trait may take in this style."""
    return {name: text.split() for name, text in (STYLE_TRAITS["any"] | STYLE_TRAITS[style]).items()}


def _fit(style: str, archetype: str, motif: str) -> int:
    """2 if the style is made for the motif, 1 if it suits the archetype, and otherwise 0."""
    suits, made_for, never = (STYLE_TRAITS[style].get(name, "").split() for name in ("suits", "made_for", "never"))
    if archetype in never or motif in never:
        return 0
    return 2 if motif in made_for else int(archetype in suits)


def _rule(selector: str, tokens: Mapping[str, str]) -> str:
    return f"{selector}{{{';'.join(f'--{name}:{value}' for name, value in tokens.items())}}}"


def _faces(family: str) -> Iterator[str]:
    """A family's @font-face rules. Its regular and bold each stand for the weights near them, so none is faked."""
    candidates = (data.FOLDER / "fonts" / f"{family}-{weight}.woff2" for weight in (400, 600, 700))
    found = [file for file in candidates if file.is_file()]
    for file, weights in zip(found, ("100 500", "501 900") if len(found) > 1 else ("100 900",), strict=True):
        source = f"url(data:font/woff2;base64,{b64encode(file.read_bytes()).decode()})"
        yield f'@font-face{{font-family:"{family}";font-weight:{weights};src:{source}}}'
