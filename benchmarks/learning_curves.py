"""Draws the held-out and the training success of several training runs into one SVG.

python benchmarks/learning_curves.py "seed 0=run-0" "seed 1=run-1" --baseline "word overlap=0.31" -o curves.svg
"""

import argparse
from pathlib import Path

from weblica.core.errors import InputError
from weblica.core.io.files import write_whole
from weblica.report.charts import Chart, Series, draw_charts
from weblica.report.training import curve
from weblica.train.folder import TrainingFolder


def named_run(text: str) -> tuple[str, TrainingFolder]:
    name, _, path = text.rpartition("=")
    if not (folder := TrainingFolder(path)).is_begun:
        raise argparse.ArgumentTypeError(f"{path} is not a training run")
    return name or folder.path.resolve().name, folder


def baseline(text: str) -> tuple[str, float]:
    name, _, share = text.rpartition("=")
    if not 0 <= float(share) <= 1:
        raise argparse.ArgumentTypeError(f"{share} is not a share from 0 to 1")
    return name, float(share)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+", type=named_run, metavar="[NAME=]RUN")
    parser.add_argument("--baseline", action="append", default=[], type=baseline, metavar="NAME=SHARE")
    parser.add_argument("--across", choices=("step", "episodes"), default="step")
    parser.add_argument("-o", "--output", type=Path, required=True)
    given = parser.parse_args()
    try:
        runs = [(name, folder.rows()) for name, folder in given.runs]
    except InputError as error:
        parser.error(str(error))

    def chart(title: str, kind: str, levels: dict[str, float]) -> Chart:
        lines = [Series(name, curve(rows, kind, "success_rate", given.across)) for name, rows in runs]
        return Chart(title, lines, given.across, percent=True, levels=levels, span=(0, 1))

    charts = [chart("Held-out success", "evaluation", dict(given.baseline)), chart("Training success", "step", {})]
    write_whole(given.output, draw_charts(charts, height=280) + "\n")
    print(f"Wrote {given.output}")


if __name__ == "__main__":
    main()
