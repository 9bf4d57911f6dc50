"""Who acts and who judges, from a command's flags."""

from typing import TYPE_CHECKING

import click

from weblica.cli.options.agent import AgentFlags
from weblica.cli.options.judge import JudgeFlags

if TYPE_CHECKING:
    from weblica.agent import ModelAgent
    from weblica.judge import Judge


def served_agent(policy: str | None, agent: AgentFlags) -> "ModelAgent | None":
    """None if `--policy` acts."""
    from weblica.core.errors import InputError

    if policy and agent.given:
        raise InputError("--policy takes the place of a model. Give either it, or the model and its flags.")
    if not policy and not agent.model.configured():
        raise InputError("Say who acts: a model, with --model and --base-url, or --policy solution, random or idle.")
    return None if policy else agent.required()


def own_judge(served: "ModelAgent", judge: JudgeFlags) -> "Judge":
    """Without flags of its own, the judge is the agent's very model, under one cap."""
    from weblica.judge import Judge

    flags = click.get_current_context().params
    apart = any(flags[name] for name in flags if name.startswith("judge_") and name != "judge_text")
    return judge.required() if apart else Judge(served.model, text=judge.text)
