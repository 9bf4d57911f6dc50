"""From a pydantic model to a schema that servers accept, and from a reply's text back to that model."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

T = TypeVar("T", bound=BaseModel)

_PROBLEMS_SHOWN = 8
_KEPT = {"type", "enum", "description", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_LENGTHS = {"minItems", "maxItems", "minLength", "maxLength"}
_LONGEST = 1000  # llama-server writes a bound out as that many grammar rules, and refuses a large one
_FORMATS = {"date", "time", "date-time", "uuid"}
_OPENING = re.compile(r'\{\s*["}]')
_BRACE_OR_STRING = re.compile(r'[{}]|"(?:[^"\\]|\\.)*+"?', re.DOTALL)


class ReplySchema(BaseModel, json_schema_extra=lambda schema: schema.pop("description", None)):
    """The shape of a reply that we ask a model for. Its docstring is for readers, and stays out of the prompt."""


def response_format(schema: type[BaseModel]) -> dict[str, Any]:
    """The request's `response_format`, in keywords that OpenAI and llama-server know. `parse` checks the others."""
    plain = _plain(schema.model_json_schema())
    if reference := plain.pop("$ref", None):  # a recursive model; the root must be an object
        plain |= plain["$defs"][reference.rpartition("/")[2]]
    name = re.sub(r"[^A-Za-z0-9_-]", "_", schema.__name__)[:64]
    strict = plain.get("type") == "object" and _is_closed(plain)
    return {"type": "json_schema", "json_schema": {"name": name, "schema": plain, "strict": strict}}


def parse(schema: type[T], text: str) -> T:
    """The one instance of `schema` in `text`. Otherwise raises a ValueError, worded for the model that wrote it."""
    values: list[T] = []
    problems: dict[str, str] = {}
    for candidate in _candidates(text):
        try:
            # Line breaks inside strings are the commonest slip, and have one meaning.
            values.append(schema.model_validate_json(json.dumps(json.loads(candidate, strict=False))))
        except (ValueError, RecursionError) as error:
            problems[candidate] = describe(error) if isinstance(error, ValidationError) else f"Bad JSON: {error}"
    if not values:
        raise ValueError(problems[max(problems, key=len)] if problems else "It holds no JSON object.")
    # Taking the first or the last would let an example, or text quoted from a page, stand for the reply.
    if any(value != values[0] for value in values):
        raise ValueError("It holds several different JSON objects. Give only one.")
    return values[0]


def describe(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    problems = error.errors()[:_PROBLEMS_SHOWN]
    return "\n".join(f"{'.'.join(map(str, each['loc'])) or 'The object'}: {each['msg']}" for each in problems)


def _candidates(text: str) -> Iterator[str]:
    """The outermost JSON objects in `text`. One that never closes runs to the end, so no part passes for the whole."""
    position = 0
    while opening := _OPENING.search(text, position):
        depth = 0
        position = len(text)
        for token in _BRACE_OR_STRING.finditer(text, opening.start()):
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            if depth == 0:
                position = token.end()
                break
        yield text[opening.start() : position]


def _plain(node: Any) -> dict[str, Any]:
    """A JSON schema reduced to the keywords that servers accept."""
    if not isinstance(node, dict):
        return {}
    if len(node.get("allOf", ())) == 1:
        node = {**node, **node["allOf"][0]}
    definitions = {"$defs": {name: _plain(each) for name, each in node["$defs"].items()}} if "$defs" in node else {}
    if "$ref" in node:
        return {"$ref": node["$ref"], **definitions}
    plain = {key: value for key, value in node.items() if key in _KEPT or (key in _LENGTHS and value <= _LONGEST)}
    if "const" in node:
        plain["enum"] = [node["const"]]
    if node.get("format") in _FORMATS:
        plain["format"] = node["format"]
    if choices := node.get("anyOf") or node.get("oneOf"):
        plain["anyOf"] = [_plain(choice) for choice in choices]
    if "prefixItems" in node:
        plain["prefixItems"] = [_plain(item) for item in node["prefixItems"]]
    elif node.get("type") == "array":
        plain["items"] = _plain(node.get("items"))
    if "properties" in node:
        properties = {name: _plain(each) for name, each in node["properties"].items()}
        plain |= {"properties": properties, "required": list(properties), "additionalProperties": False}
    elif node.get("type") == "object":
        plain["additionalProperties"] = _plain(node.get("additionalProperties")) or True
    return plain | definitions


def _is_closed(node: dict[str, Any]) -> bool:
    """Whether the schema fits strict mode, which has no room for a dictionary, a tuple or a value of any type."""
    if not node.keys() & {"type", "anyOf", "$ref"} or node.get("additionalProperties") or "prefixItems" in node:
        return False
    inner = [*node.get("properties", {}).values(), *node.get("$defs", {}).values(), *node.get("anyOf", ())]
    return all(map(_is_closed, [*inner, node["items"]] if "items" in node else inner))
