"""The colours, shapes and random numbers that the SVG templates in `kit/pictures` draw with."""

import re
from itertools import pairwise
from random import Random
from typing import Any

from weblica.synth.kit.look.colours import measure, oklch, shifted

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
