"""Records eight real applications, stops each, and replays its flow with Weblica and with two peers."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from apps import RECIPES, running
from peers import with_har, with_mitmproxy

import weblica

RUNS = 5
OTHER_SEED = 7
COLUMNS = ("app", f"Weblica, {RUNS} runs", "another seed, with waits", "Playwright HAR", "mitmproxy")


def cell(check) -> str:
    flow = check.flows[0]
    pixels = "identical" if check.identical else "DIFFERENT"
    return f"{flow.passed}/{flow.steps}, {pixels}, {check.misses} misses{'' if check.ok else ', FAILED'}"


def measure(name: str, options: argparse.Namespace, folder: Path) -> tuple[list[str], bool]:
    path = RECIPES / f"{name}.json"
    flow, snapshot = json.loads(path.read_text()), folder / f"{name}.wacz"
    with running(name, options.apps / name) as url:
        weblica.record(url, snapshot, flows=[path], force=True)
    checks = [weblica.check(snapshot, runs=RUNS), weblica.check(snapshot, runs=RUNS, seed=OTHER_SEED, waits=True)]
    row = [name, *map(cell, checks)]
    for peer in () if options.no_peers else (with_har, with_mitmproxy):
        with tempfile.TemporaryDirectory() as scratch:
            with running(name, options.apps / name) as url:
                live = peer(url, flow, Path(scratch), replay=False)
            passed, steps = peer(url, flow, Path(scratch), replay=True), len(flow["steps"])
        row.append(f"{passed}/{steps}" + ("" if live == steps else f" ({live} while recording)"))
    return row, all(check.ok for check in checks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=sorted(path.stem for path in RECIPES.glob("*.json")))
    parser.add_argument("--apps", type=Path, default=Path.home() / "apps", help="where the applications are installed")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the snapshots")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if not options.names:
        sys.exit(f"There are no recipes in {RECIPES}.")
    columns = COLUMNS[: 3 if options.no_peers else None]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names:
            try:
                row, ok = measure(name, options, options.keep or Path(scratch))
            except weblica.WeblicaError as error:
                row, ok = [name, "FAILED: " + " ".join(str(error).split())], False
            passed &= ok
            print(f"| {' | '.join(row)} |", flush=True)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
