"""Plays tasks that leave the recorded flow, on a real application and on its snapshot, and compares the two.

Reach is the share of tasks that finish on the snapshot with no same-site miss. Truth is the share in which every screen
before the first such miss has the application's address, title and text, apart from times and the history of reading.
"""

import argparse
import json
import re
import tempfile
import time
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from support.apps import INSTALLED, RECIPES, installed, running, serve_command
from support.figures import fail, give, reporting_failure, run, skip
from support.off_path import LISTS, first_miss, take_step

import weblica

# The measure has masks of its own, so that a fault in the product's cannot hide a false screen.
TIME = re.compile(
    r"\d{4}[-/]\d\d[-/]\d\d|\b\d\d?:\d\d(:\d\d)?(?!\d)( ?[ap]\.?m\b\.?)?"
    r"|\b\d+ (second|minute|hour|day)s? ago|\b(just )?now\b|\b\d+(\.\d+)? ?ms\b",
    re.IGNORECASE,
)
HISTORY = re.compile(r"^Trace:.*\n?|^Products you recently viewed\n(?s:.*)", re.MULTILINE)
"""DokuWiki's trail of pages, and the list that ends Oscar's page of a product."""


@dataclass
class Episode:
    """The screens of a task up to its first miss or failed step, which `stopped` names."""

    screens: list[str] = field(default_factory=list)
    stopped: str = ""


def masked(url: str, title: str, text: str) -> str:
    return TIME.sub("<time>", f"{url}\n{title}\n{HISTORY.sub('', text)}")


def play(source: str | Path, steps: list[dict]) -> Episode:
    episode = Episode()
    with weblica.make(source) as env:
        observation, info = env.reset(seed=0)
        infos, problem = [info], ""
        for number, step in enumerate([None, *steps]):
            if step:
                observation, infos, problem = take_step(env, step)
            miss = first_miss(infos)
            if not miss:  # a step that fails with no miss has a screen to compare
                episode.screens.append(masked(observation.url, observation.title, observation.text))
            if miss or problem:
                episode.stopped = f"step {number}: {miss or problem}"
                break
    return episode


def false_screen(live: Episode, replayed: Episode) -> str:
    """Describes the first difference between the two, if there is one."""
    for number, screens in enumerate(zip(live.screens, replayed.screens, strict=False)):
        real, shown = (screen.split() for screen in screens)
        for change, *bounds in SequenceMatcher(None, real, shown, autojunk=False).get_opcodes():
            if change != "equal":
                expected, got = " ".join(real[slice(*bounds[:2])]), " ".join(shown[slice(*bounds[2:])])
                return f"step {number}: the application shows {expected[:100]!r}, and replay {got[:100]!r}"
    return ""


def measure(path: Path, options: argparse.Namespace, folder: Path) -> None:
    """The application is started anew for the recording and for each task, and is stopped during replay."""
    name, tasks = path.stem, json.loads(path.read_text())
    flow, snapshot = RECIPES / f"{name}.json", folder / f"{name}.wacz"
    with (running if options.no_app else installed)(name, options.apps / name) as url:
        app = None if options.no_app else serve_command(name, options.apps / name)
        began = time.monotonic()
        weblica.record(url, snapshot, flows=[flow], explore=options.explore, app=app, force=True)
        took = time.monotonic() - began
    start = urljoin(url, json.loads(flow.read_text())["start"])
    reached = true = 0
    for task in tasks:
        with running(name, options.apps / name, [urlsplit(url).port]):
            live = play(start, task["steps"])
        if live.stopped:
            fail(f"Off the recorded path: {name}", f"{task['name']} fails on the application, at {live.stopped}")
            continue
        replayed = play(snapshot, task["steps"])
        false = false_screen(live, replayed)
        reached += not replayed.stopped
        true += not false
        if options.explain:
            print(f"{task['name']}: {replayed.stopped or 'finished'}" + f"\n    FALSE at {false}" * bool(false))
    give(
        f"Off the recorded path: {name}",
        f"reach {reached}/{len(tasks)}, truth {true}/{len(tasks)}",
        method=f"`--explore {options.explore}{' --app' * (not options.no_app)}` took {took:.0f} s and made {snapshot.stat().st_size / 1e6:.1f} MB",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(LISTS))
    parser.add_argument("--apps", type=Path, default=INSTALLED, help="where the applications are installed")
    parser.add_argument("--explore", type=int, default=200)
    parser.add_argument("--no-app", action="store_true", help="record as on somebody else's site, without --app")
    parser.add_argument("--explain", action="store_true", help="print each task's first miss and false screen")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the snapshots")
    options = parser.parse_args()
    if not RECIPES.is_dir():
        return skip(
            "Off the recorded path", "The applications' recipes are not part of this repository, and are absent"
        )
    if unknown := set(options.names) - set(LISTS):
        parser.error(f"There is no list of tasks for {', '.join(unknown)}. Choose from {', '.join(LISTS)}.")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names:
            with reporting_failure(f"Off the recorded path: {name}"):
                measure(LISTS[name], options, options.keep or Path(scratch))


if __name__ == "__main__":
    run(main)
