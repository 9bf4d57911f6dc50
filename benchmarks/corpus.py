"""Records ten real applications, stops each, and replays its flow with Weblica and with two peers."""

import argparse
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.apps import INSTALLED, PORTS, RECIPES, running
from support.figures import fail, give, reporting_failure, run, skip
from support.peers import with_har, with_mitmproxy

import weblica
from weblica.cli.output import count

OTHER_SEED = 7
PEERS = {"Playwright HAR": with_har, "mitmproxy": with_mitmproxy}


def outcome(check) -> str:
    flow, pixels = check.flows[0], ", identical" if check.identical else ", DIFFERENT"
    return f"{flow.passed}/{flow.steps}{pixels * (check.runs > 1)}, {count(check.misses, 'miss')}"


def fault(check) -> str:
    flow = check.flows[0]
    return flow.error or "; ".join(f"{miss['method']} {miss['url']} missed" for miss in flow.misses) or "Screens differ"


def measure(name: str, options: argparse.Namespace, folder: Path) -> None:
    path, what = RECIPES / f"{name}.json", f"Steps replayed: {name}"
    ports = PORTS[options.names.index(name) :: len(options.names)]  # or two that start at once would take the same
    with reporting_failure(what):
        flow, snapshot, peers = json.loads(path.read_text()), folder / f"{name}.wacz", []
        with running(name, options.apps / name, ports) as url:
            weblica.record(url, snapshot, flows=[path], force=True)
        same = weblica.check(snapshot, runs=options.runs)
        other = weblica.check(snapshot, runs=options.other_runs, seed=OTHER_SEED, waits=True)
        for label, peer in () if options.no_peers else PEERS.items():
            with tempfile.TemporaryDirectory() as scratch:
                with running(name, options.apps / name, ports) as url:
                    live = peer(url, flow, Path(scratch), replay=False)
                passed, steps = peer(url, flow, Path(scratch), replay=True), len(flow["steps"])
            peers.append(f"{label}: {passed}/{steps}" + f" ({live} while recording)" * (live != steps))
        method = f"Runs: {options.runs}, and {options.other_runs} with another seed and waits ({outcome(other)})"
        give(what, outcome(same), "; ".join(peers), method=method)
        if faults := [fault(check) for check in (same, other) if not check.ok]:
            fail(what, ". ".join(faults))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=sorted(path.stem for path in RECIPES.glob("*.json")))
    parser.add_argument("--apps", type=Path, default=INSTALLED, help="where the applications are installed")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the snapshots")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--other-runs", type=int, default=5, help="with another seed, and waits between the steps")
    parser.add_argument(
        "--at-once", type=int, default=1, help="applications; the peers spend most of their time waiting"
    )
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if not RECIPES.is_dir():
        return skip("Real applications", "Their recipes are absent; they are not part of this repository")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.at_once) as threads:
        list(threads.map(lambda name: measure(name, options, options.keep or Path(scratch)), options.names))


if __name__ == "__main__":
    run(main)
