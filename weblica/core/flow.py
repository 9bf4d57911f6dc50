"""A flow: what one visitor does, and what each step should make appear."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_serializer, model_validator

from weblica.core.actions import Action, action_json, parse_action
from weblica.core.errors import ActionError, InputError, first_problem
from weblica.core.files import StrPath, read_json

FLOW_VERSION = 1


class Step(BaseModel):
    """In JSON, the action's own fields with an optional `expect` beside them."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    action: Action
    expect: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_flat(cls, value: Any) -> Any:
        if isinstance(value, Mapping) and isinstance(value.get("action"), BaseModel):
            return value
        fields = dict(value) if isinstance(value, Mapping) else value
        expect = fields.pop("expect", None) if isinstance(fields, dict) else None
        try:
            return {"action": parse_action(fields), "expect": expect}
        except ActionError as error:
            raise ValueError(str(error)) from None

    @model_serializer
    def _to_flat(self) -> dict[str, Any]:
        return action_json(self.action) | ({"expect": self.expect} if self.expect else {})


class Flow(BaseModel):
    """`start` is a path on the site or a URL; without it, the flow starts at the recording's address."""

    model_config = ConfigDict(frozen=True)

    version: int = Field(FLOW_VERSION, ge=1)
    name: str = ""
    start: str | None = None
    steps: tuple[Step, ...]


def load_flow(source: Flow | Mapping[str, Any] | StrPath) -> Flow:
    """A flow from a JSON file, from that file's content, or from itself."""
    if isinstance(source, Flow):
        return source
    label, content = "The flow", source
    if not isinstance(source, Mapping):
        label, content = f"The flow {source}", read_json(source, "flow")
        if isinstance(content, dict):
            content = {"name": Path(source).stem, **content}
    if not isinstance(content, Mapping) or not isinstance(content.get("steps"), list | tuple):
        raise InputError(f'{label} has no list of steps. A flow looks like {{"start": "/", "steps": [...]}}.')
    if isinstance(version := content.get("version"), int) and version > FLOW_VERSION:
        raise InputError(f"{label} has version {version}, newer than this Weblica reads. Upgrade Weblica.")
    steps = []
    try:
        for step in content["steps"]:
            steps.append(Step.model_validate(step))
    except ValidationError as error:
        raise InputError(f"{label}, step {len(steps) + 1}: {first_problem(error)}.") from None
    try:
        return Flow.model_validate({**content, "steps": steps})
    except ValidationError as error:
        raise InputError(f"{label}: {first_problem(error)}.") from None


def shows(page_text: str, expected: str) -> bool:
    """Whether the text is there, ignoring case and spacing."""
    return "".join(expected.casefold().split()) in "".join(page_text.casefold().split())
