"""The flags of every command that lets a model act."""

import os
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.options import Command, given_flags
from weblica.cli.options.model import ModelFlags, model_options
from weblica.core.progress import Progress

if TYPE_CHECKING:
    from weblica.agent.model_agent import ModelAgent
    from weblica.agent.policy import Policy

CHAT_DIALECTS = ("weblica", "qwen3-vl", "qwen3.5")

_FLAGS: dict[str, dict[str, Any]] = {
    "dialect": {
        "type": click.Choice([*CHAT_DIALECTS, "openai"], case_sensitive=False),
        "help": "How the model spells actions. Default: weblica.",
    },
    "text": {"is_flag": True, "help": "For a model without vision: the page's text and controls, not screenshots."},
    "window": {"type": click.IntRange(min=0), "metavar": "N", "help": "Earlier screens in the prompt. Default: 4."},
    "no-memory": {"is_flag": True, "help": "Do not ask the model to keep notes in its replies."},
    "no-step-budget": {"is_flag": True, "help": "Do not tell a served model how many steps it has."},
    "temperature": {
        "type": click.FloatRange(0, 2),
        "metavar": "T",
        "help": "For sampling replies. Default: the server's.",
    },
    "max-tokens": {"type": click.IntRange(min=1), "metavar": "N", "help": "The longest reply. Default: 3072."},
}


@dataclass(frozen=True)
class AgentFlags:
    """The values of the agent's flags and its model's. `options` has only the flags that were given."""

    model: ModelFlags
    options: dict[str, Any]

    @property
    def given(self) -> bool:
        return self.model.given or bool(self.options)

    @property
    def is_local(self) -> bool:
        """Whether `--model` is a folder or a hub id that no server serves, and so is loaded into this process."""
        if self.model.base_url:
            return False
        name = self.model.name or ""
        has_server = bool(os.environ.get("OPENAI_BASE_URL", "").strip())
        return os.path.isdir(name) or ("/" in name and not has_server)

    def local(self, progress: Progress) -> "Policy":
        from weblica.workflows.train import load_policy

        progress(f"Loading {self.model.name}")
        options = {name: value for name, value in self.options.items() if name != "step_budget"}  # it is never told
        return load_policy(self.model.name or "", **options)

    def required(self) -> "ModelAgent":
        """The agent on a served model, to be entered with `async with`."""
        from weblica.agent.model_agent import ModelAgent
        from weblica.core.errors import InputError

        if self.is_local:
            name = self.model.name
            raise InputError(
                f"{name} needs a server. Start one, as with `vllm serve {name}` or `llama-server`, "
                "and add its address, as in --base-url http://localhost:8000/v1."
            )
        return ModelAgent(self.model.required(), **self.options)

    def unless_policy(self, policy: str | None) -> "ModelAgent | None":
        """The agent on a served model, or None if `--policy` acts in its place. Exactly one of them must be given."""
        from weblica.core.errors import InputError

        if policy and self.given:
            raise InputError("--policy takes the place of a model. Give either it, or the model and its flags.")
        if not policy and not self.model.configured():
            raise InputError(
                "Say who acts: a model, with --model and --base-url, or --policy solution, random or idle."
            )
        return None if policy else self.required()


def agent_options(command: Command) -> Command:
    """Adds the model's flags and the agent's, and passes them to the command as `agent`, an `AgentFlags`."""

    @wraps(command)
    def with_flags(model: ModelFlags, **arguments: Any) -> None:
        names = [flag.replace("-", "_") for flag in _FLAGS]
        given = given_flags({name: arguments.pop(name) for name in names})
        for name in ("memory", "step_budget"):
            if given.pop(f"no_{name}", False):
                given[name] = False
        command(**arguments, agent=AgentFlags(model, given))

    decorated: Command = with_flags
    for flag, settings in reversed(_FLAGS.items()):
        decorated = click.option(f"--{flag}", **settings)(decorated)
    return model_options()(decorated)
