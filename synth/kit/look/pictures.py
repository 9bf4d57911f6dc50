"""Pictures, drawn from the templates in pictures/ as inline SVG. No text of a description gets into one."""

import re
from functools import cache
from itertools import pairwise
from random import Random
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from weblica.synth.kit import data
from weblica.synth.kit.description import Description
from weblica.synth.kit.look.colours import measure, oklch, shifted
from weblica.synth.kit.records import SiteRecord
from weblica.synth.site import SiteSpec

_PAINTS = {"ink": "#24272d", "paper": "#f7f3ea", "steel": "#b4bac3", "gold": "#d9b25a"}
_DAYLIGHT = (  # the sky above and at the horizon, the water, and the hue of far and of near land
    ("#4f9be0", "#d5ecf7", "#2b8fb8", 245, 150),
    ("#79b8e6", "#f4f1dc", "#2aa3ad", 220, 140),
    ("#8fb4d6", "#fbe3c2", "#4f86a3", 260, 165),
)
_TWILIGHT = (
    ("#5a5fa8", "#ffc48a", "#6a5c96", 345, 280),
    ("#e58a6b", "#ffe2a3", "#b06a5c", 50, 10),
    ("#1f3566", "#8fb5cf", "#27476e", 250, 250),
)

_FOLDERS = {
    file.name.removesuffix(".svg"): folder
    for folder in ("things", "scenes", "prints")
    for file in (data.FOLDER / "pictures" / folder).iterdir()
}
MOTIFS = tuple(sorted(_FOLDERS))
"""What a picture can show. Each motif is one template."""

_SUBJECTS = data.read_table("look/subjects.toml")
_DRAWINGS = Environment(
    loader=PackageLoader("weblica.synth.kit", "pictures"), undefined=StrictUndefined, auto_reload=False
)
_VIEWS = {"things": "-8 -6 216 204", "scenes": "0 0 400 240", "prints": "0 0 200 300", "car": "-8 44 216 150"}
_SHAPES = {"book": "tall", "poster": "tall", "album": "square", "portrait": "square", "car": "wide", "bike": "wide"}
_IN_DAYLIGHT = ("house", "building", "street", "room", "plane")


class SvgHelpers:
    """The helpers for one picture, with a random generator of its own."""

    def __init__(self, rng: Random, subject: str, colour: str, daylight: bool) -> None:
        self.rng = rng
        self.subject = subject
        """The name of what is drawn."""
        self.colour = colour
        self.light = rng.choice(_DAYLIGHT if daylight else _DAYLIGHT + _TWILIGHT)

    def variables(self) -> dict[str, Any]:
        """A template's variables. `a` is the main colour, `b` a second, and `v` the variant: 0, 1 or 2."""
        hue = measure(self.colour)[2]
        *sky, water, far, near = self.light
        turn = (near - far + 180) % 360 - 180
        tools = (self.ridge, self.firs, self.skyline, self.scatter, self.trend, self.says, solid, box, disc, line)
        return {
            **_PAINTS,
            **{tool.__name__: tool for tool in tools},
            "n": self.rng.randint,
            "pick": lambda *choices: self.rng.choice(choices),
            "v": self.rng.randrange(3),
            "a": self.colour,
            "b": oklch(0.76, 0.12, hue + self.rng.choice((60, 160, 200))),
            "dark": shifted(self.colour, -0.12),
            "light": shifted(self.colour, 0.14),
            "deep": oklch(0.25, 0.05, hue),
            "wash": oklch(0.92, 0.035, hue),
            "wood": self.rng.choice(("#b98a5a", "#7a5236", "#cfa877")),
            "sky": sky,
            "water": water,
            "depth": [oklch(0.7 - 0.105 * step, 0.065, far + turn * min(1, step / 2.5)) for step in range(5)],
        }

    def says(self, words: str) -> bool:
        """Whether the thing that is drawn is called by one of these words."""
        return mentions(self.subject, words)

    def ridge(self, level: int, roughness: float) -> str:
        """The path of a line of hills, by midpoint displacement."""
        heights = [level + self.rng.uniform(-0.6, 0.6) * roughness for _ in range(5)]
        for _ in range(4):
            roughness *= 0.48
            middles = [(a + b) / 2 + self.rng.uniform(-roughness, roughness) for a, b in pairwise(heights)]
            heights = [*(one for pair in zip(heights, middles, strict=False) for one in pair), heights[-1]]
        return "M0 240" + "".join(f" {x * 6.25:.0f} {y:.1f}" for x, y in enumerate(heights)) + "V240z"

    def firs(self, left: int, right: int, ground: int, height: int) -> str:
        path = ""
        for x in range(left, right, height // 4 + 5):
            size = self.rng.uniform(0.6, 1.3) * height / 3
            wide, back = f"{size / 2:.0f}", f"{size / 4:.0f}"
            up, down = f"l{wide}-{size:.0f}", f"l{wide} {size:.0f}"
            path += f"M{x - 8} {ground}{up}h-{back}{up}h-{back}{up}{down}h-{back}{down}h-{back}{down}z"
        return path

    def skyline(self, ground: int, height: int) -> dict[str, str]:
        walls = windows = ""
        x = -4
        while x < 400:
            wide, high = self.rng.randint(18, 34), self.rng.randint(height // 3, height)
            rise = self.rng.choice((0, 0, 0, 5, 14))
            walls += f"M{x} {ground}v-{high}l{wide / 2}-{rise}l{wide / 2} {rise}v{high}z"
            windows += "".join(f"M{x + at} {ground - high + 5}v{high - 9}" for at in range(5, wide - 3, 5))
            x += wide + self.rng.randint(-2, 6)
        return {"walls": walls, "windows": windows}

    def scatter(self, count: int, left: int, right: int, top: int, bottom: int, shape: str) -> str:
        between = self.rng.randint
        return "".join(f"M{between(left, right)} {between(top, bottom)}{shape}" for _ in range(count))

    def trend(self, left: int, right: int, start: int, end: int) -> str:
        ys = (start + (end - start) * step // 17 + self.rng.randint(-14, 14) for step in range(18))
        return "M" + " ".join(f"{left + (right - left) * step // 17} {y}" for step, y in enumerate(ys))


def mentions(text: str, words: str) -> bool:
    """Whether the text has one of these space-separated words, or its plural."""
    known = words.split()
    return any(word in known or word.removesuffix("s") in known for word in re.findall(r"\w+", text.lower()))


def solid(path: str, colour: str) -> str:
    return _shaded(f'path d="{path}"', colour)


def box(x: int, y: int, width: int, height: int, radius: int, colour: str) -> str:
    return _shaded(f'rect x="{x}" y="{y}" width="{width}" height="{height}" rx="{radius}"', colour)


def disc(x: int, y: int, radius: int, colour: str) -> str:
    return _shaded(f'circle cx="{x}" cy="{y}" r="{radius}"', colour)


def line(path: str, colour: str, width: float) -> str:
    return f'<path class="l" d="{path}" stroke="{colour}" stroke-width="{width}"/>'


def _shaded(shape: str, colour: str) -> str:
    return f'<{shape} fill="{colour}"/><{shape} class="s"/>'


def choose_motif(description: Description) -> str:
    """The motif that the description names, else one that its words suggest, else that of its archetype."""
    named = description.entity.picture.strip().lower()
    guesses = (_motif_in(text, MOTIFS) for text in (named, description.entity.singular, description.category))
    return (
        named if named in MOTIFS else next(filter(None, guesses), _SUBJECTS["fallbacks"][description.brand.archetype])
    )


class Painter:
    """Draws one site's pictures. Templates know it as `look.paint`."""

    def __init__(self, description: Description, spec: SiteSpec, brand: str, backdrop: str) -> None:
        self._spec = spec
        self._brand = brand
        self._backdrop = backdrop
        self.motif = choose_motif(description)
        self.of_things = _FOLDERS[self.motif] == "things"
        self.shape = _SHAPES.get(self.motif, "square" if self.of_things else "wide")
        settings = _SUBJECTS["settings"].get(self.motif, "" if self.of_things else self.motif)
        self.setting: str = spec.rng("setting").choice(settings.split(" "))
        """The motif of its large pictures. Without one, they are still lifes."""
        self.record = cache(self._record)  # most pictures are on several pages
        self.draw = cache(self._draw)
        self.defs = Markup(_DRAWINGS.get_template("defs.svg").render())
        self.mark = Markup(self._drawn("mark.svg", SvgHelpers(spec.rng("mark"), "", brand, True)))

    def view(self, record: SiteRecord, number: int) -> Markup:
        """A further picture for a record's page, of a few that all records share."""
        key = f"view {record.id[-1]} {number}"
        return self.draw(self._mixed(key), key)

    def scene(self, key: str) -> Markup:
        """A large picture, for a banner or an article."""
        return self.draw(
            self.setting or self.motif, key, colour=self._brand if key == "lead" else "", backdrop="colour"
        )

    def chart(self, variant: int) -> Markup:
        return self.draw("chart", str(variant), colour=self._brand, v=variant)

    def _record(self, record: SiteRecord, backdrop: str = "") -> Markup:
        kin: list[str] = next((group.split() for group in _SUBJECTS["kin"] if mentions(self.motif, group)), [])
        motif = _motif_in(record.name, kin) or _motif_in(record.section.name, kin) or self._mixed(record.name)
        stated = " ".join(value.bare for value in record.values if value.kind == "choice")
        colour = next((paint for names, paint in _SUBJECTS["paints"].items() if mentions(stated, names)), "")
        svg = self.draw(motif, record.name, f"{record.name} {record.section.name}", colour, backdrop)
        if _FOLDERS[motif] != "prints":
            return svg
        lettering = self._spec.rng(f"lettering {record.name}").randrange(4)
        cover = Markup('<span class="cover {} lettering-{}" data-title="{}">{}</span>')
        return cover.format(motif, lettering, record.name, svg)

    def _draw(
        self, motif: str, key: str, words: str = "", colour: str = "", backdrop: str = "", **fixed: int
    ) -> Markup:
        rng = self._spec.rng(f"picture {motif} {key}")
        folder = _FOLDERS[motif]
        helpers = SvgHelpers(rng, words, colour or self._any_colour(rng), motif in _IN_DAYLIGHT)
        drawing = self._drawn(f"{folder}/{motif}.svg", helpers, **fixed)
        ground = f"linear-gradient({helpers.light[0]},{helpers.light[1]} 62%)"
        if folder == "things":
            ground, floor = self._stage(rng, helpers.colour, backdrop or self._backdrop)
            drawing = f'{floor}<ellipse cx="100" cy="172" rx="84" ry="8" fill="url(#cast)"/>{drawing}'
        fit = "xMidYMid meet" if folder == "things" else "xMidYMid slice"
        frame = f'viewBox="{_VIEWS.get(motif, _VIEWS[folder])}" preserveAspectRatio="{fit}" style="background:{ground}"'
        return Markup(f'<svg class="art {folder}" {frame} aria-hidden="true">{drawing}</svg>')

    def _mixed(self, key: str) -> str:
        return str(self._spec.rng(f"motif {key}").choice(_SUBJECTS["mixes"].get(self.motif, self.motif).split()))

    def _any_colour(self, rng: Random) -> str:
        hue = rng.choice((measure(self._brand)[2], 25, 45, 75, 150, 195, 240, 265, 350)) + rng.uniform(-12, 12)
        return oklch(rng.uniform(0.48, 0.7), rng.choice((0.02, 0.07, 0.11, 0.15)), hue)

    def _stage(self, rng: Random, colour: str, backdrop: str) -> tuple[str, str]:
        """The CSS background of a picture of a thing, and the floor or halo that is drawn behind the thing."""
        hue = measure(colour)[2] + rng.choice((0, 40, 180))
        floor = '<path d="M-900 150h2000v900H-900z" fill="#0000000f"/>'
        halo = '<circle cx="100" cy="100" r="84" fill="#ffffff55"/>'
        return {
            "none": ("none", ""),
            "white": ("#fff", ""),
            "studio": ("radial-gradient(#fafafa,#e6e6e8)", ""),
            "warm": (oklch(rng.uniform(0.88, 0.94), 0.02, rng.uniform(50, 110)), floor),
            "colour": (oklch(rng.uniform(0.82, 0.9), 0.06, hue), rng.choice((floor, halo))),
        }[backdrop]

    def _drawn(self, name: str, helpers: SvgHelpers, **fixed: int) -> str:
        return _DRAWINGS.get_template(name).render(helpers.variables(), brand=self._brand, **fixed).replace("\n", "")


def _motif_in(text: str, among: tuple[str, ...] | list[str]) -> str | None:
    return next((motif for motif in among if mentions(text, f"{motif} {_SUBJECTS['words'].get(motif, '')}")), None)
