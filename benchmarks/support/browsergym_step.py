"""Times BrowserGym with its defaults. `step.py` runs this with the Python of BrowserGym's own environment.

Usage: browsergym_step.py URL CHROMIUM EPISODES CLICKS_AS_JSON
"""

import json
import sys
import time
from importlib.metadata import version

from browsergym.core.action.highlevel import HighLevelActionSet
from browsergym.core.env import BrowserEnv
from browsergym.core.task import OpenEndedTask
from playwright.sync_api import BrowserType, Page

OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"]


def use_chromium(program: str) -> None:
    """BrowserGym's chat window has a browser of its own, for which it takes no option."""
    launch = BrowserType.launch

    def launch_ours(self, **options):
        return launch(self, **options | {"executable_path": program, "args": [*(options.get("args") or ()), *OFFLINE]})

    BrowserType.launch = launch_ours


def wait_for_start_page() -> None:
    """BrowserGym gives it 10 s, which several that start at once on a small machine overrun."""
    goto = Page.goto
    Page.goto = lambda self, url, **options: goto(self, url, **options | {"timeout": 120_000})


def main(url: str, program: str, episodes: str, clicks: str) -> None:
    use_chromium(program)
    wait_for_start_page()
    actions = HighLevelActionSet(subsets=["coord"])
    env = BrowserEnv(OpenEndedTask, {"start_url": url}, action_mapping=actions.to_python_code)
    times = {"reset": [], "step": []}
    for _ in range(int(episodes)):
        began = time.perf_counter()
        env.reset()
        times["reset"].append(time.perf_counter() - began)
        for click in json.loads(clicks):
            began = time.perf_counter()
            observation, *_ = env.step(f"mouse_click({click['x']}, {click['y']})")
            times["step"].append(time.perf_counter() - began)
            if observation["last_action_error"]:
                sys.exit(observation["last_action_error"])
    env.close()
    print(json.dumps(times | {"version": version("browsergym-core")}))


if __name__ == "__main__":
    main(*sys.argv[1:])
