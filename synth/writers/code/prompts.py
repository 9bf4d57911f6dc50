"""The code writer's prompts. What they say of actions and checks is taken from those classes' definitions."""

import inspect
import json
import re
from functools import cache
from typing import Any, get_args

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel

from weblica.core import actions, checks
from weblica.core.profile import Profile
from weblica.synth import proof, site, walkthrough
from weblica.synth.writers.code import source

_OF_NO_USE = (actions.Goto, actions.Stop, checks.RequestCheck)
"""The proof refuses `goto` and `stop` as steps, and a static site has no server to send a request to."""
_FIELDS_OF_NO_USE = ("x", "y", "element", "at")
"""Coordinates and element numbers are brittle, and the proof refuses a check `at` another page."""


def prompt(name: str, **values: Any) -> str:
    return _templates().get_template(f"{name}.txt").render(values).strip()


def outline(kind: type[BaseModel]) -> str:
    """One line on an action or a check: its JSON form, and then the docstrings of the class and of its fields."""
    schema = kind.model_json_schema()
    shapes = {name: node for name, node in schema["properties"].items() if name not in _FIELDS_OF_NO_USE}
    tag = next(name for name, node in shapes.items() if "const" in node)
    marks = {name: "" if name in (tag, *schema.get("required", ())) else "?" for name in (tag, *shapes)}
    fields = (f'"{name}"{mark}: {_shape(shapes[name])}' for name, mark in marks.items())
    notes = re.findall(r'^    (\w+):.*\n    """(.*)"""', inspect.getsource(kind), re.MULTILINE)
    notes = [f"`{name}`: {note}" for name, note in notes if name in shapes]
    said = " ".join([*schema.get("description", "").split(), *notes])
    return f"{{{', '.join(fields)}}} {said}".strip()


def _shape(node: dict[str, Any]) -> str:
    if "const" in node or "enum" in node:
        return "|".join(map(json.dumps, node.get("enum") or [node["const"]]))
    if "anyOf" in node:
        return "|".join(_shape(each) for each in node["anyOf"] if each.get("type") != "null")
    if "items" in node:
        return f"[{_shape(node['items'])}]"
    if "oneOf" in node:
        return "check"
    return '{"selector": string}' if node.get("$ref", "").endswith("Target") else str(node.get("type", "any JSON"))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("weblica.synth.writers.code", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "limits": source,
        "site": site,
        "proof": proof,
        "walkthrough": walkthrough,
        "screen": Profile(),
    }
    for name, union in (("actions", actions.Action), ("checks", checks.Check)):
        templates.globals[name] = [outline(kind) for kind in get_args(get_args(union)[0]) if kind not in _OF_NO_USE]
    templates.filters["quoted"] = lambda text, most: json.dumps(text[:most], ensure_ascii=False)
    return templates
