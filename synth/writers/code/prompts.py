"""What the model is told. The words on actions and checks come from their definitions."""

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

_OF_NO_USE = (actions.Goto, actions.Stop, checks.RequestCheck)  # proof refuses two, and no server takes the third
_FIELDS_OF_NO_USE = ("x", "y", "element", "at")  # three are brittle, and proof refuses the last


def prompt(name: str, **values: Any) -> str:
    return _templates().get_template(f"{name}.txt").render(values).strip()


def outline(kind: type[BaseModel]) -> str:
    """Its JSON form, and then the docstrings of the class and of its fields."""
    schema = kind.model_json_schema()
    shapes = {name: node for name, node in schema["properties"].items() if name not in _FIELDS_OF_NO_USE}
    tag = next(name for name, node in shapes.items() if "const" in node)
    needed = (tag, *schema.get("required", ()))
    fields = (f'"{name}"{"?" * (name not in needed)}: {_shape(shapes[name])}' for name in dict.fromkeys([tag, *shapes]))
    notes = re.findall(r'^    (\w+):.*\n    """(.*)"""', inspect.getsource(kind), re.MULTILINE)
    notes = [(name, note) for name, note in notes if name in shapes]
    said = " ".join([*schema.get("description", "").split(), *(f"`{name}`: {note}" for name, note in notes)])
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
    loader = PackageLoader("weblica.synth.writers.code", ".")
    templates = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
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
