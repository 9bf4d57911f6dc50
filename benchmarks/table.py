"""Runs the benchmarks one after another, at sizes that fit about 20 minutes, and writes the table in the docs."""

import argparse
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil
from support.figures import FAILED, SETTING, Figure

from weblica.browser.process.find import find_browser
from weblica.core.io.files import write_whole
from weblica.env.runtime import cores

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs" / "benchmarks.md"
BEGIN, END = "<!-- make bench: begin -->", "<!-- make bench: end -->"
HEADINGS = ("What", "Weblica", "Baseline", "Ratio", "Size and method")
PATIENCE = 6
"""A part is stopped once it has taken this many times its usual time."""
TIDYING_S = 60


class Part(NamedTuple):
    command: str
    seconds: float
    """About how long it takes on two cores."""


MOST_BUSY_PERCENT = 10
PARTS = {
    "light": Part("step.py --on light --episodes 10 --browsergym-episodes 1 --browsergym={browsergym}", 55),
    "heavy": Part("step.py --on gitea jupyterlab mui --episodes 3", 190),
    "repeat": Part("repeat.py --episodes 16", 30),
    "corpus": Part("corpus.py --runs 2 --other-runs 1 --at-once 3", 330),
    "clicker": Part("clicker.py mkdocs --explore 10 --episodes 2", 45),
    "scale": Part("scale.py --megabytes 1 100", 75),
    "import": Part("importing.py --mb 100", 30),
    "library": Part("library.py", 10),
    "synthesis": Part("synthesis.py --sites 3 --tasks 6 --keep {sites}", 55),
    "route": Part("route.py --sites 6", 30),
    "collector": Part("collect.py --short --sites {sites} --browsergym={browsergym}", 380),
    "report": Part("report.py --episodes 2000", 20),
    "asynchrony": Part("asynchrony.py", 80),
    "learner": Part("learner.py --tiny", 15),
}


def measure(name: str, command: list[str | Path], limit_s: float) -> list[Figure]:
    """The figures that the command gave, and one that says so if it broke off."""
    with tempfile.NamedTemporaryFile("r") as file:
        with subprocess.Popen(command, env=os.environ | {SETTING: file.name}) as process:
            try:
                why = f"It ended with status {process.wait(limit_s)}"
            except subprocess.TimeoutExpired:
                why = f"It was stopped after {limit_s:.0f} s"
                process.send_signal(signal.SIGINT)  # so that it ends its applications and browsers
            finally:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(TIDYING_S)
                process.kill()
        figures = [Figure(*json.loads(line)) for line in file]
    has_said_so = process.returncode == 1 and any(figure.ours == FAILED for figure in figures)
    if process.returncode and not has_said_so:
        figures.append(Figure(f"The part `{name}`", FAILED, method=why))
    return figures


def machine() -> str:
    processor, system = platform.processor() or platform.machine(), platform.platform(terse=True)
    with suppress(OSError, StopIteration):
        system, lines = platform.freedesktop_os_release()["PRETTY_NAME"], Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    browser = subprocess.run([find_browser(), "--version"], capture_output=True, text=True, check=False).stdout
    libraries = ", ".join(f"{name} {version(name)}" for name in ("weblica", "playwright", "mitmproxy", "torch"))
    return (
        f"{cores()} cores ({processor}) and {psutil.virtual_memory().total / 1e9:.0f} GB, under {system}.\n"
        f"{browser.partition(' built on ')[0].strip()}, Python {platform.python_version()}, {libraries}."
    )


def markdown(figures: list[Figure]) -> str:
    def row(cells: tuple[str, ...]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([row(HEADINGS), "|---" * len(HEADINGS) + "|", *map(row, figures)])


def around_table(page: Path) -> tuple[str, str]:
    before, _, rest = page.read_text().partition(BEGIN)
    if END not in rest:
        sys.exit(f"{page} has no place for the table. Put the lines {BEGIN} and {END} in it.")
    return before + BEGIN, END + rest.partition(END)[2]


def write_table(page: Path, table: str) -> None:
    write_whole(page, f"\n{table}\n".join(around_table(page)))


def measure_parts(names: list[str], browsergym: str, figures: list[Figure]) -> None:
    with tempfile.TemporaryDirectory(prefix="weblica-") as scratch:
        for place, name in enumerate(names):
            left = sum(PARTS[later].seconds for later in names[place:])
            print(f"\n== {name} ({place + 1} of {len(names)}; about {left / 60:.0f} minutes to go)", flush=True)
            values = {"browsergym": browsergym, "sites": Path(scratch, "sites")}
            script, *arguments = (word.format(**values) for word in PARTS[name].command.split())
            began = time.monotonic()
            figures += measure(name, [sys.executable, HERE / script, *arguments], PATIENCE * PARTS[name].seconds)
            print(f"== {name} took {time.monotonic() - began:.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, help="these parts; then the table is printed, not written")
    parser.add_argument("--browsergym", default="", metavar="PYTHON", help="of an environment with browsergym-core")
    options = parser.parse_args()
    around_table(PAGE)  # before the work, not after it
    if not options.only and (busy := psutil.cpu_percent(3)) > MOST_BUSY_PERCENT:
        sys.exit(f"The machine is {busy:.0f}% busy, which would distort the table. Stop its other work, and run again.")
    setting = machine()
    began = time.monotonic()
    figures = []
    try:
        measure_parts(options.only or list(PARTS), options.browsergym, figures)
    except KeyboardInterrupt:
        sys.exit(f"\n{markdown(figures)}\n\nInterrupted, so {PAGE.name} is as it was.")
    when = f"One run of {(time.monotonic() - began) / 60:.0f} minutes on {datetime.now(UTC):%Y-%m-%d}"
    print("\n" + (table := f"{when}.\n{setting}\n\n{markdown(figures)}"))
    if not options.only:
        write_table(PAGE, table)
        print(f"\nWrote {os.path.relpath(PAGE)}.")
    sys.exit(any(figure.ours == FAILED for figure in figures))


if __name__ == "__main__":
    main()
