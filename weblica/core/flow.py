"""A flow: what one visitor does, and what each step should make appear."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError, model_serializer, model_validator

from weblica.core.actions import ACTIONS, Action, action_json, parse_action
from weblica.core.errors import ActionError, InputError, first_problem, nearest_name, no_such_field
from weblica.core.io.addresses import is_address
from weblica.core.io.documents import require_keys
from weblica.core.io.files import StrPath, read_json
from weblica.core.io.versions import read_version

FLOW_VERSION = 1

_STEP_FIELDS = {"expect", *(name for action in ACTIONS.values() for name in action.model_fields)}
_MEANT_AS_START = ("url", "path", "page", "address")


class Step(BaseModel, frozen=True, coerce_numbers_to_str=True):
    """An action, and the text that the page should show after it. In JSON, `expect` stands among the action's fields."""

    action: Action
    expect: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_flat(cls, value: Any) -> Any:
        expect = None
        if isinstance(value, Mapping):
            if isinstance(value.get("action"), BaseModel):
                return value
            value = dict(value)
            expect = value.pop("expect", None)
            for name in map(str, value):
                if nearest_name(name, _STEP_FIELDS) == "expect":
                    raise ValueError(f"{name:.80}: {no_such_field(name, ['expect'])}")
        try:
            return {"action": parse_action(value), "expect": expect}
        except ActionError as error:
            raise ValueError(str(error)) from None

    @model_serializer
    def _to_flat(self) -> dict[str, Any]:
        return action_json(self.action) | ({"expect": self.expect} if self.expect else {})


class Flow(BaseModel, frozen=True, coerce_numbers_to_str=True):
    """One visitor's steps. `start` is a path on the site or a URL, and is the recording's address by default."""

    version: int = Field(FLOW_VERSION, ge=1)
    name: str = ""
    start: str | None = None
    steps: tuple[Step, ...]


def load_flow(source: Flow | Mapping[str, Any] | StrPath) -> Flow:
    """Takes a JSON file, that file's content, or a `Flow`."""
    if isinstance(source, Flow):
        return source
    if isinstance(source, Mapping):
        return _parse_flow(source, "The flow")
    content = read_json(source, "flow")
    if isinstance(content, dict):
        content.setdefault("name", Path(source).stem)
    return _parse_flow(content, f"The flow {source}")


def _parse_flow(content: Any, label: str) -> Flow:
    version = FLOW_VERSION
    if isinstance(content, Mapping):
        version = read_version(content.get("version"), FLOW_VERSION, label)
        _require_flow_keys(content, label)
    if not isinstance(content, Mapping) or not isinstance(content.get("steps"), list | tuple):
        raise InputError(f'{label} has no list of steps. A flow looks like {{"start": "/", "steps": [...]}}.')
    steps = []
    try:
        for step in content["steps"]:
            steps.append(Step.model_validate(step))
    except ValidationError as error:
        raise InputError(f"{label}, step {len(steps) + 1}: {first_problem(error)}.") from None
    try:
        flow = Flow.model_validate({**content, "version": version, "steps": steps})
    except ValidationError as error:
        raise InputError(f"{label}: {first_problem(error)}.") from None
    return flow.model_copy(update={"start": flow.start and _clear_start(flow.start.strip(), label)})


def _clear_start(start: str, label: str) -> str:
    """Refuses a URL without its scheme, which would be joined to the site's address as a path."""
    if is_address(re.split("[/?#]", start)[0]):
        raise InputError(f"{label}: the start {start!r} may be a host or a path. Put http://, https:// or / before it.")
    return start


def _require_flow_keys(content: Mapping[str, Any], label: str) -> None:
    """Refuses unknown keys. With its start under another name, a flow would be played on the wrong page."""
    for name in content:
        if nearest_name(str(name), _MEANT_AS_START):
            raise InputError(f"{label}: {name:.80}: there is no such field (did you mean start?). Mend it there.")
    require_keys(content, Flow.model_fields, label)


def shows(page_text: str, expected: str) -> bool:
    """Whether the text is there, ignoring case and spacing."""
    return "".join(expected.casefold().split()) in "".join(page_text.casefold().split())
