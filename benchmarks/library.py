"""How long `ls` and look-ups take in a large library."""

import argparse
import hashlib
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from scale import build
from support.figures import give, ms, run

from weblica.snapshots.library.catalogue import Catalogue
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.library.library import add_to_library, library_folder, library_path, listings


def fill(folder: Path, count: int) -> str:
    """One real snapshot, whose digest is returned. The rest are rows and empty files, since nothing here opens them."""
    build(path := folder / "shop.wacz", 10)
    add_to_library(path)
    [real], rows = listings(), []
    for number in range(count - 1):
        digest, site = hashlib.sha256(b"%d" % number).hexdigest(), f"site-{number}.test"
        rows.append(real._replace(digest=digest, name=f"site-{number}", site=site, start_url=f"https://{site}/"))
        library_path(digest).touch()
        library_path(digest).with_suffix(".json").touch()
    with closing(Catalogue(library_folder() / "catalogue.sqlite")) as catalogue:
        catalogue.change(rows)
    return real.digest


def timed(work, times: int) -> float:
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


def command(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "weblica", *arguments], stdout=subprocess.DEVNULL, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snapshots", type=int, default=20_000)
    count = parser.parse_args().snapshots
    with tempfile.TemporaryDirectory(prefix="weblica-") as folder:
        empty = timed(lambda: command("ls"), 5)
        digest, path = fill(Path(folder), count), Path(folder, "shop.wacz")
        full, by_name = timed(lambda: command("ls"), 5), timed(lambda: find_snapshot("shop"), 200)
        print("weblica ls shop:", ms(timed(lambda: command("ls", "shop"), 5)))
        print("Finding a task's file:", ms(timed(lambda: find_snapshot(path, digest), 200)))
        print("Finding a task's digest:", ms(timed(lambda: find_snapshot("gone.wacz", digest), 200)))
    give(
        f"`weblica ls` with {count:,} snapshots",
        ms(full),
        f"an empty library: {ms(empty)}",
        f"{full / empty:.1f}",
        method=f"Median of 5. All but one are catalogue rows and empty files. Finding a name takes {ms(by_name)}",
    )


if __name__ == "__main__":
    run(main)
