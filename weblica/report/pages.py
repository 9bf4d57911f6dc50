"""Writes a page from a template in `assets`.

What a page shows comes from strangers. So all of it is escaped, none of it becomes a link, and the page's policy
allows only its own script and stylesheet, by their hashes, and no request but for a run's files beside it.
A `style` attribute does not work.
"""

import base64
import hashlib
import json
import os
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from weblica.core.episode import Finding
from weblica.core.errors import InputError
from weblica.core.io.files import StrPath, fresh_path, replacing
from weblica.report.checks import in_words
from weblica.report.film import caption, drawing, picture, typed

_SIGNATURE = b'<meta name="generator" content="Weblica">'


def page_path(output: StrPath | None, name: str) -> Path:
    """Where a page may go. It may replace an earlier page, and no other file."""
    if output is None:
        return fresh_path(name, ".html")
    is_folder = Path(output).is_dir() or os.fspath(output).endswith("/")
    path = Path(output, "index.html") if is_folder else Path(output)
    if path.exists() and not _is_page(path):
        raise InputError(f"{path} exists, and is not a page that Weblica wrote. Choose another name with -o.")
    return path


def write_page(path: Path, template: str, private: bool = False, **shown: Any) -> None:
    """Renders the template `X.html`, with `report.css` and `report.js` inlined, and `X.css` and `X.js` if they exist.

    A `private` page is for its owner alone.
    """
    stem = template.removesuffix(".html")
    shown |= _inlined("style", "report.css", f"{stem}.css") | _inlined("script", "report.js", f"{stem}.js")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        temporary.touch(0o600 if private else 0o666)
        with temporary.open("w", encoding="utf-8", errors="replace") as file:
            file.writelines(_templates().get_template(template).generate(shown))


def fragment(template: str, **shown: Any) -> str:
    """A part of a page, for its script to put in later."""
    return _templates().get_template(template).render(shown)


def percent(share: float | None) -> str:
    """A share as a percentage, never rounded to 0% or 100%."""
    if share is None:
        return "–"
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"


def size(amount: float) -> str:
    for unit in ("B", "kB", "MB"):
        if amount < 1000:
            return f"{amount:.0f} {unit}" if unit == "B" or amount >= 100 else f"{amount:.1f} {unit}"
        amount /= 1000
    return f"{amount:,.1f} GB"


def _is_adverse(finding: Finding) -> bool:
    """Whether the judge's finding counts against the episode."""
    return finding.holds is (finding.kind == "blocked")


def _inlined(name: str, *parts: str) -> dict[str, str]:
    """The joined text of these assets, and the hash by which the page's policy allows it."""
    assets = (files("weblica.report").joinpath("assets", part) for part in parts)
    text = "\n".join(asset.read_text(encoding="utf-8") for asset in assets if asset.is_file())
    return {name: Markup(text), f"{name}_hash": base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}


def _is_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE in file.read(500)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("weblica.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        "caption": caption,
        "in_words": in_words,
        "json": partial(json.dumps, ensure_ascii=False),
        "number": "{:,}".format,
        "percent": percent,
        "picture": picture,
        "size": size,
        "typed": typed,
    }
    templates.tests["adverse"] = _is_adverse
    templates.globals["drawing"] = drawing
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates
