"""A web episode as text messages, for trainers that keep the conversation themselves."""

from dataclasses import replace

from weblica.adapters.catalog import MultiTaskEnv
from weblica.agent.policy import Decision, Past, View
from weblica.agent.prompt import Prompting
from weblica.core.observation import Observation
from weblica.core.step_info import StepInfo

_NO_TASK = "Look around the site."
_NO_ACTION: dict[str, str] = {}
"""An invalid action, sent for a reply that cannot be parsed, so that it counts toward the step limit."""


def first_view(observation: Observation, info: StepInfo) -> View:
    return View(info.get("instruction") or _NO_TASK, observation, (), steps_left=0, seed=info["seed"])


def apply_decision(env: MultiTaskEnv, view: View, decision: Decision) -> tuple[View, float, bool, bool, StepInfo]:
    """Takes a decision's actions, up to the first that fails. Returns what `step` does, with the next view first."""
    for action in decision.actions or [_NO_ACTION]:
        observation, reward, terminated, truncated, info = env.step(action)
        if terminated or truncated or info.get("error"):
            break
    error = info.get("error") if decision.actions else decision.error
    view = replace(view, observation=observation, history=(*view.history, Past(view.observation, decision, error)))
    return view, reward, terminated, truncated, info | {"error": error}


def latest_message(prompting: Prompting, view: View) -> str:
    """The newest message for the model: the last step's error, and the page. The first message has the task too."""
    return str(replace(prompting, window=1).conversation(view)[-1].parts[0])
