"""Pictures, drawn from the templates in pictures/ as inline SVG. No text of a description gets into one."""

from functools import cache
from random import Random

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from weblica.synth.kit import data
from weblica.synth.kit.description import Description
from weblica.synth.kit.look.colours import measure, oklch
from weblica.synth.kit.look.svg_helpers import SvgHelpers, mentions
from weblica.synth.kit.records import SiteRecord
from weblica.synth.site import SiteSpec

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
