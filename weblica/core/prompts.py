"""Fills a prompt's file, and quotes what must stay data in it."""

import json
import re
from functools import cache
from importlib.resources import files
from string import Template


def filled(package: str | None, path: str, /, **values: object) -> str:
    """The package's file at `path`, with its `$names` replaced."""
    return _template(package, path).substitute(values)


def inert_json(value: object) -> str:
    """JSON on one line and without angle brackets, so that it can neither close a tag nor spell a special token."""
    line = json.dumps(value, ensure_ascii=False)
    return re.sub("[<>\x85\u2028\u2029\uff1c\uff1e]", lambda found: f"\\u{ord(found[0]):04x}", line)


@cache
def _template(package: str, path: str) -> Template:
    return Template(files(package).joinpath(path).read_text(encoding="utf-8").strip())
