"""Small snapshots, written without a browser."""

from datetime import UTC, datetime

from weblica.core.exchange import Exchange, Moment, Request
from weblica.snapshots.format.manifest import Manifest, Visit
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot


def made(path, body=b"hello", site="http://shop.test/", **manifest):
    """A site of one page. Returns its digest."""
    path.parent.mkdir(parents=True, exist_ok=True)
    facts = {"started": datetime(2025, 1, 1, tzinfo=UTC), "seed": 1, "visits": (Visit(),), "redacted": True}
    spool = Spool.create(path.with_suffix(".partial"), Manifest(start_url=site, **facts | manifest))
    answer = (("Content-Type", "text/html"),), spool.add_body(body)
    spool.add(Exchange(Request("GET", site), 200, *answer, 0, Moment(), Moment(order=1)))
    write_snapshot(path, spool)
    spool.remove()
    return digest_of(path)


def digest_of(path):
    with Snapshot(path) as snapshot:
        return snapshot.digest
