"""Times `weblica import` on a generated WARC, beside warcio reading and rewriting the same file.

With --pages FOLDER, it instead imports each archive that the folder's SOURCES.tsv gives a visible text for, and
compares the screens of five episodes.
"""

import argparse
import csv
import gzip
import json
import os
import random
import subprocess
import sys
import sysconfig
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from io import BytesIO
from pathlib import Path

from support.figures import give, run
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

REWRITE = """
import sys
from warcio import ArchiveIterator, WARCWriter
with open(sys.argv[1], "rb") as source, open(sys.argv[2], "wb") as target:
    writer = WARCWriter(target, gzip=True)
    for record in ArchiveIterator(source):
        writer.write_record(record)
"""
BROWSER = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36"
# Type, share of the responses, and median size.
KINDS = [
    ("text/html", 20, 40_000),
    ("application/javascript", 15, 40_000),
    ("text/css", 5, 15_000),
    ("application/json", 20, 3_000),
    ("image/jpeg", 39.9, 25_000),
    ("video/mp4", 0.1, 3_000_000),
]


class Texts:
    """Words and code from Python's own library, so that they compress, and mention keys, as real ones do."""

    def __init__(self, chance):
        self.chance = chance
        files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        self.code = "".join(path.read_text(errors="ignore") for path in files)
        self.words = [word for word in self.code.split() if word.isalpha()]

    def prose(self, count):
        start = self.chance.randrange(len(self.words) - count)
        return " ".join(self.words[start : start + count])

    def body(self, kind, size):
        chance = self.chance
        if kind.startswith(("image", "video")):
            return chance.randbytes(size)
        if kind == "text/html":
            card = '<li class="card"><a href="/item/{0}"><img src="/img/{0}.jpg" alt="{1}"></a><p>{2}</p></li>\n'
            cards = (card.format(chance.randrange(10**6), self.prose(3), self.prose(30)) for _ in range(size // 280))
            form = '<form action="/search"><input name="q" type="search"></form>'
            return f'<!doctype html><meta charset="utf-8">{form}<ul>{"".join(cards)}</ul>'.encode()
        if kind == "application/json":
            items = [{"id": chance.randrange(10**6), "title": self.prose(8)} for _ in range(size // 70)]
            return json.dumps({"items": items}).encode()
        start = chance.randrange(len(self.code) - size)
        return self.code[start : start + size].encode()


def generate(path, megabytes):
    """A signed-in crawl of 50 sites, gzipped record by record. Half of the texts came gzipped too."""
    chance = random.Random(0)
    texts, when = Texts(chance), datetime(2025, 3, 1, tzinfo=UTC)
    sessions = {f"site{number}.example": chance.randbytes(16).hex() for number in range(50)}
    with path.open("wb") as file:
        writer, number = WARCWriter(file, gzip=True), 0
        while file.tell() < megabytes * 1e6:
            number, when = number + 1, when + timedelta(milliseconds=200)
            kind, _, median = chance.choices(KINDS, [share for _, share, _ in KINDS])[0]
            body = texts.body(kind, min(int(median * chance.lognormvariate(0, 1)), 20 * median))
            host = chance.choice(list(sessions))
            target = f"/{kind}/{number}" + (f"?page=2&_={when.timestamp() * 1000:.0f}" if "json" in kind else "")
            answer = [
                ("Content-Type", kind),
                ("Date", f"{when:%a, %d %b %Y %H:%M:%S} GMT"),
                ("ETag", f'"{chance.randbytes(8).hex()}"'),
                ("Server", "nginx"),
                ("Cache-Control", "public, max-age=3600"),
                ("Strict-Transport-Security", "max-age=31536000"),
                ("Vary", "Accept-Encoding"),
            ]
            if not kind.startswith(("image", "video")) and number % 2:
                body, answer = gzip.compress(body, 6), [*answer, ("Content-Encoding", "gzip")]
            answer.append(("Content-Length", str(len(body))))
            asked = [
                ("Host", host),
                ("User-Agent", BROWSER),
                ("Accept", f"{kind},*/*;q=0.8"),
                ("Accept-Encoding", "gzip, deflate, br"),
                ("Accept-Language", "en-US,en;q=0.9"),
                ("Referer", f"https://{host}/text/html/{number // 20}"),
                ("Cookie", f"session={sessions[host]}; theme=dark"),
            ]
            name = f"<urn:uuid:{uuid.UUID(int=chance.getrandbits(128))}>"
            for record_type, head, content, link in (
                ("response", StatusAndHeaders("200 OK", answer, "HTTP/1.1"), body, "WARC-Record-ID"),
                ("request", StatusAndHeaders(f"GET {target} HTTP/1.1", asked), b"", "WARC-Concurrent-To"),
            ):
                fields = {"WARC-Date": f"{when:%Y-%m-%dT%H:%M:%SZ}", link: name}
                url = f"https://{host}{target}"
                writer.write_record(
                    writer.create_warc_record(url, record_type, BytesIO(content), len(content), "", fields, None, head)
                )
    return number


def measure(name, *arguments):
    """Its seconds, and its peak megabytes."""
    began = time.monotonic()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    return time.monotonic() - began, usage.ru_maxrss / 1024


def speed(folder, megabytes):
    warc = folder / "crawl.warc.gz"
    with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts at its parent's
        responses = apart.submit(generate, warc, megabytes).result()
    theirs = measure("warcio", "-c", REWRITE, warc, copy := folder / "copy.warc.gz")
    copy.unlink()
    ours = measure("weblica import", "-m", "weblica", "import", warc, "-o", folder / "crawl.wacz")
    give(
        "`weblica import`",
        "{:.1f} s, {:.0f} MB".format(*ours),
        "warcio, reading and rewriting: {:.1f} s, {:.0f} MB".format(*theirs),
        f"{ours[0] / theirs[0]:.2f}",
        method=f"A generated WARC of {warc.stat().st_size / 1e6:,.0f} MB and {responses:,} responses, with redaction",
    )


def pages(folder, archives, screens):
    import weblica
    from weblica.snapshots.importer.job import import_archives

    with (archives / "SOURCES.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["visible_text"]]
    failed = False
    for row in rows:
        imported = import_archives([archives / row["file"]], folder / f"{row['file']}.wacz", start=row["start_url"])
        with weblica.make(imported.path) as env:
            runs = [env.reset(seed=0) for _ in range(5)]
        shown = all(row["visible_text"] in observation.text for observation, _ in runs)
        different = len({observation.screenshot for observation, _ in runs})
        misses = len(runs[0][1]["misses"])
        print(f"{row['file']:32} text {'shown' if shown else 'ABSENT'}, {different} distinct screen, {misses} missed")
        failed |= not shown or different > 1
        if screens:
            (screens / f"{row['file']}.png").write_bytes(runs[0][0].screenshot)
    sys.exit(failed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mb", type=int, default=1000, help="the size of the WARC")
    parser.add_argument("--pages", type=Path, metavar="FOLDER")
    parser.add_argument("--screens", type=Path, metavar="FOLDER", help="where to keep the screens of --pages")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="weblica-") as folder:
        if options.pages:
            pages(Path(folder), options.pages, options.screens)
        else:
            speed(Path(folder), options.mb)


if __name__ == "__main__":
    run(main)
