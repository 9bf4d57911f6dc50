"""The lists of tasks that leave a recorded flow, and how one of their steps is taken."""

from pathlib import Path

from support.apps import RECIPES

from weblica.core.flow import shows

TASK_FOLDERS = (RECIPES / "off-path", Path(__file__).parents[1] / "off_path_tasks")
LISTS = {path.stem: path for folder in TASK_FOLDERS for path in sorted(folder.glob("*.json"))}
TRIES = 10
"""How often a step tries its action, and then how often it waits for its text."""


def first_miss(infos: list[dict]) -> str:
    misses = (miss for info in infos for miss in info["misses"] if miss["same_site"])
    return next((f"{miss['method']} {miss['url']} missed" for miss in misses), "")


def take_step(env, step: dict):
    """Returns the step's last observation, the `info` of each action that it took, and what went wrong."""
    action = {name: value for name, value in step.items() if name != "expect"}
    infos = []

    def act(action: dict):
        observation, *_, info = env.step(action)
        if info["env_error"]:
            raise RuntimeError(info["env_error"])
        infos.append(info)
        return observation

    observation = act(action)
    while infos[-1]["error"] and len(infos) < TRIES:
        observation = act(action)
    if error := infos[-1]["error"]:
        return observation, infos, error
    for _ in range(TRIES):
        if shows(observation.text, step.get("expect", "")):
            return observation, infos, ""
        observation = act({"do": "wait"})
    return observation, infos, f"{step['expect']!r} did not appear"
