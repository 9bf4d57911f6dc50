"""A web episode in words, for trainers that keep the conversation themselves."""

from dataclasses import replace

from weblica.adapters.catalog import MultiTaskEnv
from weblica.agent.policy import Decision, Past, View
from weblica.agent.prompt import Prompting
from weblica.core.observation import Observation
from weblica.core.step_info import StepInfo

_NO_TASK = "Look around the site."
_NO_ACTION: dict[str, str] = {}
"""The environment cannot do it, and so a reply that cannot be read counts toward the step limit."""


def first_view(observation: Observation, info: StepInfo) -> View:
    return View(info.get("instruction") or _NO_TASK, observation, (), steps_left=0, seed=info["seed"])


def apply_decision(env: MultiTaskEnv, view: View, decision: Decision) -> tuple[View, float, bool, bool, StepInfo]:
    """Takes a decision's actions, up to the first that fails. As `step`, with the next view for the observation."""
    for action in decision.actions or [_NO_ACTION]:
        observation, reward, terminated, truncated, info = env.step(action)
        if terminated or truncated or info.get("error"):
            break
    error = info.get("error") if decision.actions else decision.error
    view = replace(view, observation=observation, history=(*view.history, Past(view.observation, decision, error)))
    return view, reward, terminated, truncated, info | {"error": error}


def latest_message(prompting: Prompting, view: View) -> str:
    """What went wrong in the last step, and the page. At first, the task comes before."""
    return str(replace(prompting, window=1).conversation(view)[-1].parts[0])
