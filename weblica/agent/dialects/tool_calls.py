"""The two ways in which Qwen's models write a function call: JSON (Qwen3-VL) and tags (Qwen3.5)."""

import json
import re
from contextlib import suppress

from weblica.agent.dialects.base import Fields, as_json
from weblica.core.errors import ActionError

_OPENING = re.compile(r"<tool_call>\s*(?:```(?:json)?\s*)?(?=\{)|<function=([^>\n]{0,100})>")
_PARAMETER = re.compile(r"\s*<parameter=([^>\n]{0,100})>(?:\r?\n)?(.*?)(?:\r?\n)?</parameter>", re.DOTALL)
_CLOSING = re.compile(r"\s*</function>")
_ENCODED = ("coordinate", "start_coordinate", "keys")


def read_call(reply: str) -> tuple[object, Fields]:
    """The name and the arguments of its one call, written either way."""
    if not (opening := _OPENING.search(reply)):
        raise ActionError("it has no function call inside <tool_call></tool_call>")
    if opening[1] is None:
        name, arguments, end = _from_json(reply, opening.end())
    else:
        name, (arguments, end) = opening[1].strip(), _from_tags(reply, opening.end())
    if _OPENING.search(reply, end):
        raise ActionError("it has several function calls; give exactly one")
    return name, {field: _decoded(value) if field in _ENCODED else value for field, value in arguments.items()}


def json_call(name: str, arguments: Fields) -> str:
    return f"<tool_call>\n{as_json({'name': name, 'arguments': arguments})}\n</tool_call>"


def tagged_call(name: str, arguments: Fields) -> str:
    values = {field: value if isinstance(value, str) else as_json(value) for field, value in arguments.items()}
    if any("</parameter>" in value for value in values.values()):
        raise ActionError("this dialect cannot spell </parameter> in a text")
    parameters = "".join(f"<parameter={field}>\n{value}\n</parameter>\n" for field, value in values.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


def _from_json(reply: str, start: int) -> tuple[object, Fields, int]:
    try:
        call, end = json.JSONDecoder(strict=False).raw_decode(reply, start)
    except ValueError as error:
        raise ActionError(f"its function call is not valid JSON ({str(error).partition(':')[0]})") from None
    if not isinstance(arguments := _decoded(call.get("arguments")), dict):
        raise ActionError('its function call needs "name", and "arguments" as an object')
    return call.get("name"), arguments, end


def _from_tags(reply: str, place: int) -> tuple[Fields, int]:
    arguments = {}
    while parameter := _PARAMETER.match(reply, place):
        arguments[parameter[1].strip()], place = parameter[2], parameter.end()
    if not _CLOSING.match(reply, place):
        raise ActionError("write each argument as <parameter=NAME>VALUE</parameter>, and then </function>")
    return arguments, place


def _decoded(value: object) -> object:
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        for spelling in (value, value.replace("'", '"')):
            with suppress(ValueError):
                return json.loads(spelling)
    return value
