"""How look-ups grow with a snapshot's size, and how memory grows with a download's."""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil
from support.figures import give, ms, run
from support.serving import serving

from weblica.cache.replay.matcher import Matcher
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.core.exchange import Exchange, Moment, Request
from weblica.snapshots.format.manifest import Manifest, Visit
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot

SITE = "http://shop.test/"
LOOK_UPS = 1000
CLICK = {"do": "click", "selector": "a"}
RECORD = f"import sys, weblica; weblica.record(sys.argv[1], sys.argv[2], flows=[{{'steps': [{CLICK}]}}])"
REPLAY = f"""
import sys, weblica
with weblica.make(sys.argv[1]) as env:
    env.reset()
    sizes = [download["bytes"] for download in env.step({CLICK})[4]["downloads"]]
if sizes != [int(sys.argv[2])]:
    sys.exit(f"The replay downloaded {{sizes}} bytes.")
"""


def item_request(number: int) -> Request:
    return Request("GET", f"{SITE}api/items?id={number}", (("Accept", "application/json"),))


def item_body(number: int) -> bytes:
    return f'{{"id": {number}, "name": "{"item " * 40}"}}'.encode()


def build(path: Path, exchanges: int) -> None:
    manifest = Manifest(start_url=SITE, started=datetime(2025, 1, 1, tzinfo=UTC), seed=1, visits=(Visit(),))
    spool = Spool.create(path.with_suffix(".partial"), manifest)
    for number in range(exchanges):
        headers, moment = (("Content-Type", "application/json"),), Moment(order=number)
        spool.add(Exchange(item_request(number), 200, headers, spool.add_body(item_body(number)), 0, moment, moment))
    write_snapshot(path, spool)
    spool.remove()


def time_look_ups(folder: Path, exchanges: int) -> tuple[float, float]:
    """Seconds to open it, and for a look-up: the key, the match and the body. No request comes twice."""
    build(path := folder / f"{exchanges}.wacz", exchanges)
    began = time.perf_counter()
    with Snapshot(path) as snapshot:
        shelf = SnapshotCache(snapshot)
        opening, matcher, seconds = time.perf_counter() - began, Matcher(shelf, shelf.started), []
        for number in random.Random(0).sample(range(exchanges), min(LOOK_UPS, exchanges)):
            request, began = item_request(number), time.perf_counter()
            body = shelf.body(matcher.find(request, 0)[2].entry.exchange.body)
            seconds.append(time.perf_counter() - began)
            if body != item_body(number):
                sys.exit(f"{request.url} got the wrong answer.")
    return opening, statistics.median(seconds)


def peak_megabytes(script: str, *arguments: object) -> float:
    """Of the script's process and all that it starts. Memory that they share counts once."""
    process, peak = psutil.Popen([sys.executable, "-c", script, *map(str, arguments)]), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [member.memory_full_info() for member in (process, *process.children(recursive=True))]
            peak = max(peak, sum(getattr(memory, "pss", memory.uss) for memory in family))
        time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, "the measured process")
    return peak / 1e6


def measure_download(folder: Path, megabytes: int) -> tuple[float, float]:
    """The peak megabytes of recording it and of replaying it."""
    (page := folder / "index.html").write_text('<link rel=icon href="data:,"><a href="large.bin">Download</a>')
    with (folder / "large.bin").open("wb") as file:
        for number in range(megabytes):
            file.write(random.Random(number).randbytes(1_000_000))
    snapshot = folder / f"download-{megabytes}.wacz"
    with serving(page) as origin:
        recording = peak_megabytes(RECORD, origin.url, snapshot)
    return recording, peak_megabytes(REPLAY, snapshot, megabytes * 1_000_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exchanges", type=int, nargs=2, metavar=("FEW", "MANY"), default=[1000, 100_000])
    parser.add_argument("--megabytes", type=int, nargs=2, metavar=("FEW", "MANY"), default=[1, 500])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (_, few), (opening, many) = (time_look_ups(Path(folder), count) for count in options.exchanges)
        give(
            f"A look-up among {options.exchanges[1]:,} exchanges",
            ms(many),
            f"among {options.exchanges[0]:,}: {ms(few)}",
            f"{many / few:.2f}",
            method=f"Median of up to {LOOK_UPS:,}, with reading the body. Opening the snapshot takes {ms(opening)}",
        )
        small, large = (measure_download(Path(folder), size) for size in options.megabytes)
        give(
            f"Memory with a download of {options.megabytes[1]:,} MB",
            "{:.0f} MB recording, {:.0f} MB replaying".format(*large),
            "of {:,} MB: {:.0f} and {:.0f} MB".format(options.megabytes[0], *small),
            f"{large[0] / small[0]:.2f} and {large[1] / small[1]:.2f}",
            method="The peak of all processes together (PSS)",
        )


if __name__ == "__main__":
    run(main)
