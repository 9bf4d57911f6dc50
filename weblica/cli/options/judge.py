"""The flags of every command that has a judge."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.options.model import ModelFlags, model_options

if TYPE_CHECKING:
    from weblica.judge import Judge


@dataclass(frozen=True)
class JudgeFlags:
    model: ModelFlags
    text: bool

    def configured(self) -> "Judge | None":
        """None if neither flags nor variables speak of a model."""
        from weblica.judge import Judge

        return Judge(model, text=self.text) if (model := self.model.configured()) else None

    def required(self) -> "Judge":
        from weblica.judge import Judge

        return Judge(self.model.required(), text=self.text)


def judge_options(command: Callable[..., None]) -> Callable[..., None]:
    """Hands the command a `JudgeFlags` as `judge`. A judge that is the agent's model follows the agent's `--text`."""

    @model_options("judge-")
    @click.option("--judge-text", is_flag=True, help="The judge reads the pages' text, for a model without vision.")
    @wraps(command)
    def with_flags(judge_model: ModelFlags, judge_text: bool, **arguments: Any) -> None:
        as_agent = not judge_model.given and bool(click.get_current_context().params.get("text"))
        command(**arguments, judge=JudgeFlags(judge_model, judge_text or as_agent))

    return with_flags
