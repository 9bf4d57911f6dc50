"""The flags of every command that lets a model act."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.options.model import ModelFlags, model_options
from weblica.core.progress import Progress

if TYPE_CHECKING:
    from weblica.agent import ModelAgent
    from weblica.agent.policy import Policy

_Command = Callable[..., None]

CHAT_DIALECTS = ("weblica", "qwen3-vl", "qwen3.5")

_FLAGS: dict[str, dict[str, Any]] = {
    "dialect": {
        "type": click.Choice([*CHAT_DIALECTS, "openai"], case_sensitive=False),
        "help": "How the model spells actions. Default: weblica.",
    },
    "text": {"is_flag": True, "help": "For a model without vision: the page's text and controls, not screenshots."},
    "window": {"type": click.IntRange(min=0), "metavar": "N", "help": "Earlier screens in the prompt. Default: 4."},
    "no-memory": {"is_flag": True, "help": "Do not ask the model to keep notes in its replies."},
    "temperature": {
        "type": click.FloatRange(0, 2),
        "metavar": "T",
        "help": "For sampling replies. Default: the server's.",
    },
    "max-tokens": {"type": click.IntRange(min=1), "metavar": "N", "help": "The longest reply. Default: 3072."},
}


@dataclass(frozen=True)
class AgentFlags:
    """What the flags said. `options` has only those that were given."""

    model: ModelFlags
    options: dict[str, Any]

    @property
    def given(self) -> bool:
        return self.model.given or bool(self.options)

    @property
    def is_local(self) -> bool:
        """It names a hub's model or a folder, and no server."""
        name, served = self.model.name or "", self.model.base_url or os.environ.get("OPENAI_BASE_URL", "").strip()
        return (not served and "/" in name) or (not self.model.base_url and os.path.isdir(name))

    def local(self, progress: Progress) -> "Policy":
        from weblica.workflows.train import load_policy

        progress(f"Loading {self.model.name}")
        return load_policy(self.model.name or "", **self.options)

    def required(self) -> "ModelAgent":
        """The agent, to be entered with `async with`."""
        from weblica.agent import ModelAgent
        from weblica.core.errors import InputError

        if self.is_local:
            name = self.model.name
            raise InputError(
                f"{name} needs a server. Start one, as with `vllm serve {name}` or `llama-server`, "
                "and add its address, as in --base-url http://localhost:8000/v1."
            )
        return ModelAgent(self.model.required(), **self.options)


def agent_options(command: _Command) -> _Command:
    """Adds the model's flags and the agent's, and hands the command an `AgentFlags` as `agent`."""

    @wraps(command)
    def with_flags(model: ModelFlags, **arguments: Any) -> None:
        said = {name: arguments.pop(name) for name in (flag.replace("-", "_") for flag in _FLAGS)}
        given = {name: value for name, value in said.items() if value is not None and value is not False}
        if given.pop("no_memory", False):
            given["memory"] = False
        command(**arguments, agent=AgentFlags(model, given))

    decorated: _Command = with_flags
    for flag, settings in reversed(_FLAGS.items()):
        decorated = click.option(f"--{flag}", **settings)(decorated)
    return model_options()(decorated)
