"""The flags of every command that has a judge."""

from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.options import Command
from weblica.cli.options.model import ModelFlags, model_options

if TYPE_CHECKING:
    from weblica.agent.model_agent import ModelAgent
    from weblica.judge import Judge


@dataclass(frozen=True)
class JudgeFlags:
    """The values of the `--judge-*` flags."""

    model: ModelFlags
    text: bool

    def configured(self) -> "Judge | None":
        """The judge, or None if neither flags nor variables name a model."""
        from weblica.judge import Judge

        model = self.model.configured()
        return Judge(model, text=self.text) if model else None

    def required(self) -> "Judge":
        from weblica.judge import Judge

        return Judge(self.model.required(), text=self.text)

    def for_agent(self, agent: "ModelAgent") -> "Judge":
        """The judge of that agent's episodes. Without flags of its own, it shares the agent's model and its cap."""
        from weblica.judge import Judge

        flags = click.get_current_context().params
        has_own_flags = any(flags[name] for name in flags if name.startswith("judge_") and name != "judge_text")
        return self.required() if has_own_flags else Judge(agent.model, text=self.text)


def judge_options(command: Command) -> Command:
    """Adds the judge's flags, and passes them to the command as `judge`, a `JudgeFlags`."""

    @model_options("judge-")
    @click.option("--judge-text", is_flag=True, help="The judge reads the pages' text, for a model without vision.")
    @wraps(command)
    def with_flags(judge_model: ModelFlags, judge_text: bool, **arguments: Any) -> None:
        # A judge that is the agent's model follows the agent's --text.
        agent_text = not judge_model.given and bool(click.get_current_context().params.get("text"))
        command(**arguments, judge=JudgeFlags(judge_model, judge_text or agent_text))

    return with_flags
