"""Palettes. Colours are mixed in OKLCH, where equal steps look equal, and text is moved until it can be read."""

import math
from random import Random

WHITE, BLACK = "#ffffff", "#000000"
READABLE = 4.5
"""The contrast that WCAG asks of body text."""

Tone = dict[str, str]
"""The colour tokens of a page, or of a band across it."""

_SCHEMES = {  # the lightness of the page, its panels and their wells; then their chroma, and any hue of their own
    "white": (1, 1, 0.968, 0.004, None),
    "grey": (0.955, 1, 0.965, 0.005, 255),
    "cream": (0.972, 0.99, 0.94, 0.016, 85),
    "salmon": (0.955, 0.975, 0.92, 0.024, 55),
    "tinted": (0.962, 0.995, 0.93, 0.024, None),
    "bold": (0.9, 0.985, 0.94, 0.1, None),
    "dark": (0.2, 0.245, 0.29, 0.02, 265),
    "black": (0.15, 0.205, 0.26, 0.003, None),
    "deep": (0.24, 0.285, 0.33, 0.05, None),
}
_ACCENTS = ("#ffb648", "#ffd21f", "#f2cf7e")
_STRENGTHS = {"vivid": (0.54, 0.2), "solid": (0.47, 0.13), "sober": (0.36, 0.085), "ink": (0.23, 0.012)}


def oklch(lightness: float, chroma: float, hue: float) -> str:
    """The colour as #rrggbb. One that is outside sRGB loses chroma until it is inside."""
    lightness = min(1, max(0, lightness))
    while True:
        a, b = chroma * math.cos(math.radians(hue)), chroma * math.sin(math.radians(hue))
        long = (lightness + 0.3963377774 * a + 0.2158037573 * b) ** 3
        medium = (lightness - 0.1055613458 * a - 0.0638541728 * b) ** 3
        short = (lightness - 0.0894841775 * a - 1.291485548 * b) ** 3
        linear = (
            4.0767416621 * long - 3.3077115913 * medium + 0.2309699292 * short,
            -1.2684380046 * long + 2.6097574011 * medium - 0.3413193965 * short,
            -0.0041960863 * long - 0.7034186147 * medium + 1.707614701 * short,
        )
        if all(-0.001 <= part <= 1.001 for part in linear):
            encoded = (12.92 * part if part <= 0.0031308 else 1.055 * part ** (1 / 2.4) - 0.055 for part in linear)
            return "#" + "".join(f"{min(255, max(0, round(part * 255))):02x}" for part in encoded)
        chroma = max(0, chroma - 0.008)


def measure(colour: str) -> tuple[float, float, float]:
    """The OKLCH lightness, chroma and hue of a #rrggbb colour."""
    red, green, blue = _linear(colour)
    long = math.cbrt(0.4122214708 * red + 0.5363325363 * green + 0.0514459929 * blue)
    medium = math.cbrt(0.2119034982 * red + 0.6806995451 * green + 0.1073969566 * blue)
    short = math.cbrt(0.0883024619 * red + 0.2817188376 * green + 0.6299787005 * blue)
    a = 1.9779984951 * long - 2.428592205 * medium + 0.4505937099 * short
    b = 0.0259040371 * long + 0.7827717662 * medium - 0.808675766 * short
    lightness = 0.2104542553 * long + 0.793617785 * medium - 0.0040720468 * short
    return lightness, math.hypot(a, b), math.degrees(math.atan2(b, a)) % 360


def shifted(colour: str, by: float) -> str:
    """The colour, made lighter by this much."""
    lightness, chroma, hue = measure(colour)
    return oklch(lightness + by, chroma, hue)


def contrast(one: str, other: str) -> float:
    """The contrast ratio, as WCAG defines it."""
    darker, lighter = sorted(0.2126 * r + 0.7152 * g + 0.0722 * b for r, g, b in map(_linear, (one, other)))
    return (lighter + 0.05) / (darker + 0.05)


def draw_brand(rng: Random, scheme: str, strength: str, hue: float) -> str:
    lightness, chroma = _STRENGTHS[strength]
    if _SCHEMES[scheme][0] < 0.5:
        lightness = 0.93 if strength == "ink" else 0.72
    elif strength == "vivid" and 60 < hue < 125:  # a dark yellow is mud
        lightness = 0.87
    brand = oklch(lightness + rng.uniform(-0.03, 0.03), chroma, hue)
    return _readable(brand, [WHITE], -0.02) if lightness < 0.6 else brand


def make_tones(rng: Random, scheme: str, brand: str) -> dict[str, Tone]:
    """The colour tokens for the page, and for each kind of band across it."""
    *levels, tint, own_hue = _SCHEMES[scheme]
    lightness, chroma, hue = measure(brand)
    dark = levels[0] < 0.5
    page = [oklch(level, tint * (0.3 if level > 0.98 else 1), own_hue or hue) for level in levels]
    accent = rng.choice((*_ACCENTS, "#b6ec5c" if dark else "#ffc9a3", "#7fe3d8" if hue > 280 else "#ffd84d"))
    primary = oklch(0.24, 0.02, hue) if lightness > 0.75 and not dark else brand
    night = oklch(0.13 if dark else 0.25, min(chroma, rng.choice((0.01, 0.045))), hue)
    wash = oklch(levels[2] if dark else min(0.94, levels[0] - 0.025), min(chroma + 0.01, 0.04), hue)
    return {
        "page": _tone(page, primary, accent),
        "surface": _tone([page[1], *page[1:]], primary, accent),
        "tint": _tone([wash, *page[1:]], primary, accent),
        "dark": _tone([night, shifted(night, 0.05), shifted(night, 0.09)], brand if dark else accent, accent),
        "brand": _band(brand, accent),
        "accent": _band(accent, night),
    }


def _band(colour: str, accent: str) -> Tone:
    ink = _ink(colour)
    step = -0.04 if ink == WHITE else 0.04
    primary = ink if ink == WHITE else oklch(0.2, 0.02, measure(colour)[2])
    return _tone([colour, shifted(colour, step), shifted(colour, 2 * step)], primary, accent)


def _tone(grounds: list[str], primary: str, accent: str) -> Tone:
    """The tokens for three background colours, with text that is readable on each."""
    lightness, chroma, hue = measure(grounds[0])
    chroma = min(chroma, 0.025)
    dark = _ink(grounds[0]) == WHITE
    inks = {
        "text": oklch(0.97 if dark else 0.22, chroma / 2, hue),
        "muted": oklch(0.74 if dark else 0.5, chroma, hue),
        "primary": primary,
        "danger": "#d12c2c",
        "success": "#1a8348",
    }
    tone = {name: _readable(ink, grounds, 0.02 if dark else -0.02) for name, ink in inks.items()}
    return tone | {
        **dict(zip(("bg", "surface", "surface-2"), grounds, strict=True)),
        "line": shifted(grounds[0], 0.14 if dark else -0.075 - 0.025 * (lightness > 0.99)),
        "on-primary": _ink(tone["primary"]),
        "accent": accent,
        "scheme": "dark" if dark else "light",
        "on-accent": _ink(accent),
    }


def _readable(colour: str, grounds: list[str], step: float) -> str:
    """The colour, with its lightness moved by `step` until it is readable on every background."""
    lightness, chroma, hue = measure(colour)
    while min(contrast(colour, ground) for ground in grounds) < READABLE and colour != (WHITE if step > 0 else BLACK):
        lightness += step
        colour = oklch(lightness, chroma if 0 < lightness < 1 else 0, hue)
    return colour


def _ink(ground: str) -> str:
    """White or black, whichever is readable on this background."""
    return WHITE if contrast(WHITE, ground) >= READABLE else BLACK


def _linear(colour: str) -> list[float]:
    parts = (byte / 255 for byte in bytes.fromhex(colour[1:]))
    return [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
