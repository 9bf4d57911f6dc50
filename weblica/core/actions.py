"""What an agent can do. Each action is a frozen value whose JSON form is `{"do": NAME, ...}`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from weblica.core.errors import ActionError, first_problem

__all__ = [
    "Action",
    "Back",
    "Click",
    "Drag",
    "Fill",
    "Forward",
    "Goto",
    "Hover",
    "Press",
    "Say",
    "Scroll",
    "Select",
    "Stop",
    "Target",
    "Type",
    "Upload",
    "Wait",
    "action_json",
    "parse_action",
]
"""What `weblica.actions` makes public."""


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Target(_Value):
    """A place on the page: screenshot pixels, a Playwright selector, or a number from the marks."""

    x: float | None = None
    y: float | None = None
    selector: str | None = Field(None, min_length=1)
    element: int | None = None

    @property
    def has_target(self) -> bool:
        return (self.x, self.selector, self.element) != (None, None, None)

    @model_validator(mode="after")
    def _at_most_one_way(self) -> Self:
        if (self.x is None) != (self.y is None):
            raise ValueError("give both x and y")
        if sum(way is not None for way in (self.x, self.selector, self.element)) > 1:
            raise ValueError("give one target: x and y, or selector, or element")
        return self


class Aimed(Target):
    """A target that must be given."""

    @model_validator(mode="after")
    def _needs_target(self) -> Self:
        if not self.has_target:
            raise ValueError("give a target: x and y, or selector, or element")
        return self


class Click(Aimed):
    """Clicks the target, `count` times."""

    do: Literal["click"] = "click"
    button: Literal["left", "middle", "right"] = "left"
    count: int = Field(1, ge=1, le=3)


class Hover(Aimed):
    """Moves the pointer onto the target."""

    do: Literal["hover"] = "hover"


class Drag(Aimed):
    """Drags from the target to `to`."""

    do: Literal["drag"] = "drag"
    to: Target

    @model_validator(mode="after")
    def _needs_end(self) -> Self:
        if not self.to.has_target:
            raise ValueError("give `to` a target: x and y, or selector, or element")
        return self


class Fill(Target):
    """Replaces the text of the target, or of the focused field."""

    do: Literal["fill"] = "fill"
    text: str


class Type(Target):
    """Types key by key, after the text that is there."""

    do: Literal["type"] = "type"
    text: str = Field(max_length=5000)


class Press(Target):
    """Presses a key or a combination, such as `Control+a`, in the target or in the focused element."""

    do: Literal["press"] = "press"
    key: str = Field(min_length=1)


class Select(Target):
    """Chooses the option of a native list that has this value or label."""

    do: Literal["select"] = "select"
    value: str


class Scroll(Target):
    """Scrolls what is under the target, or the middle of the screen. `amount` is in pixels; most of a screen if unset."""

    do: Literal["scroll"] = "scroll"
    direction: Literal["up", "down", "left", "right"] = "down"
    amount: float | None = Field(None, gt=0)


class Upload(Target):
    """Gives a file made of `text` to the target, or to the open file chooser. No file of the host is ever read."""

    do: Literal["upload"] = "upload"
    name: str = Field(min_length=1)
    text: str = Field("", max_length=64 << 20)  # a limit also makes pydantic refuse lone surrogates


class Goto(_Value):
    """Opens a URL, or a path on the start site."""

    do: Literal["goto"] = "goto"
    url: str | None = None
    path: str | None = None

    @model_validator(mode="after")
    def _needs_address(self) -> Self:
        if (self.url is None) == (self.path is None):
            raise ValueError("give either url or path")
        return self


class Back(_Value):
    """Goes back in the tab's history."""

    do: Literal["back"] = "back"


class Forward(_Value):
    """Goes forward in the tab's history."""

    do: Literal["forward"] = "forward"


class Wait(_Value):
    """Lets page time pass."""

    do: Literal["wait"] = "wait"
    seconds: float = Field(1, ge=0, le=300)


class Stop(_Value):
    """Ends the episode, with the agent's answer if the task asks for one."""

    do: Literal["stop"] = "stop"
    answer: str | None = None


class Say(_Value):
    """A whole reply, which is the one action of a text environment. `ACTIONS` has only those of a page."""

    do: Literal["say"] = "say"
    text: str


_Any = Click | Hover | Drag | Fill | Type | Press | Select | Scroll | Upload | Goto | Back | Forward | Wait | Stop
Action = Annotated[_Any | Say, Field(discriminator="do")]

ACTIONS: dict[str, type[_Any]] = {kind.model_fields["do"].default: kind for kind in get_args(_Any)}

SELF_EVIDENT = (Click, Hover, Drag, Press, Goto, Back, Forward, Wait, Stop)
"""Prompts give only the name and fields of these. They quote the docstring of any other action, so change it with care."""


def parse_action(value: object) -> Action:
    """Takes an action or its JSON form, and raises `ActionError` for anything else."""
    if isinstance(value, _Any):
        return value
    if not isinstance(value, Mapping):
        raise ActionError(f'an action looks like {{"do": "click", "x": 80, "y": 40}}, not {value!r:.60}')
    name = str(value.get("do")).strip().lower()
    if name not in ACTIONS:
        given = f"{value['do']!r:.40}" if "do" in value else "missing"
        raise ActionError(f'"do" is {given}, but must be one of {", ".join(ACTIONS)}')
    try:
        return ACTIONS[name].model_validate({**value, "do": name})
    except ValidationError as error:
        raise ActionError(f"{name}: {first_problem(error, ACTIONS[name])}") from None


def parse_reply(value: object) -> Action:
    """Like `parse_action`, but also takes a text or the JSON form of `Say`, which both become a `Say`."""
    if isinstance(value, Mapping) and value.get("do") == "say" and isinstance(value.get("text"), str):
        value = value["text"]
    if isinstance(value, str):
        return Say(text=value.encode(errors="replace").decode())  # a lone surrogate could not be stored
    return value if isinstance(value, Say) else parse_action(value)


def action_json(action: Action) -> dict[str, Any]:
    return {"do": action.do, **action.model_dump(exclude_defaults=True)}
