"""Checks that a snapshot is whole, and that it is what its digest says."""

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from weblica.core.errors import InputError
from weblica.core.exchange import Body
from weblica.core.io.files import StrPath
from weblica.core.progress import Progress, quiet
from weblica.snapshots.format import limits
from weblica.snapshots.format.container import DESCRIPTION, SEAL, Container, Damaged, over_limit, parse_json, reading
from weblica.snapshots.format.index import EXCHANGE_JSON, INDEX, Row, derived_rows
from weblica.snapshots.format.reader import MANIFEST, RULES, WARC, Snapshot

MAX_NAMED = 100
_TOLD_EVERY_BYTES = 256 << 20


@dataclass
class Verified:
    ok: bool = False
    digest: str = ""
    """Worked out from the content. Empty if that cannot be read."""
    damage: list[str] = field(default_factory=list)
    members: int = 0
    bodies: int = 0


def verify(path: StrPath, *, progress: Progress = quiet) -> Verified:
    """Reads every byte. Raises InputError only for a file that is no snapshot, is newer, or is over a limit."""
    found, path = Verified(), Path(path)
    with _noting(found), closing(Container(path)) as container:
        snapshot = None
        with _noting(found):
            snapshot = Snapshot(path)
        try:
            progress(f"Checking the members of {path.name}")
            _check_members(container, found)
            if snapshot:
                _check_content(snapshot, found, progress)
        finally:
            if snapshot:
                snapshot.close()
    found.ok = not found.damage
    if len(found.damage) > MAX_NAMED:
        found.damage[MAX_NAMED:] = ["There is more damage."]
    return found


def require_sound(path: StrPath, progress: Progress) -> None:
    if damage := verify(path, progress=progress).damage:
        raise InputError(f"{path} is not sound. {' '.join(damage[:2])} Copy or record it again.")


@contextmanager
def _noting(found: Verified) -> Iterator[None]:
    try:
        yield
    except Damaged as error:
        if (sentence := f"It {error.fault}.") not in found.damage[:MAX_NAMED]:
            found.damage.append(sentence)


def _check_members(container: Container, found: Verified) -> None:
    with _noting(found), reading(container.path, SEAL):
        sealed = parse_json(container.read(SEAL, checked=False))["hash"]
        if sealed != f"sha256:{hashlib.sha256(container.read(DESCRIPTION, checked=False)).hexdigest()}":
            found.damage.append(f"{DESCRIPTION} does not have the hash that {SEAL} gives it.")
    listed = container.listed
    found.damage += [f"{name[:200]} is missing." for name in listed if name not in container.members]
    for name, info in container.members.items():
        if name.startswith("/") or "\\" in name or ":" in name or ".." in name.split("/"):
            found.damage.append(f"The member {name[:200]} has a name that leaves its folder.")
        elif name in listed:
            found.members += 1
            with _noting(found):
                for _ in container.chunks(name):
                    pass
        elif name not in (DESCRIPTION, SEAL) and (info.file_size or not name.endswith("/")):
            found.damage.append(f"{name[:200]} is not listed in {DESCRIPTION}.")


def _check_content(snapshot: Snapshot, found: Verified, progress: Progress) -> None:
    container, index = snapshot.container, snapshot.stored_index
    if not index.is_intact():
        raise Damaged(snapshot.path, f"is damaged in {INDEX}")
    digest = hashlib.sha256(container.read(MANIFEST) + container.read(RULES))
    users: dict[Body, list[str]] = {}
    places = []
    for exchange in snapshot.exchanges():
        digest.update(EXCHANGE_JSON.dump_json(exchange, exclude_defaults=True))
        places.append((exchange.visit, exchange.asked.order))
        if exchange.body.size:
            users.setdefault(exchange.body, []).append(f"{exchange.request.method} {exchange.request.url[:200]}")
    found.digest = digest.hexdigest()
    if found.digest != snapshot.digest:
        found.damage.append(f"It claims the digest {snapshot.digest}, but its content has {found.digest}.")
    if places != sorted(places):
        found.damage.append(f"{INDEX} has its exchanges out of order.")
    rules = snapshot.rules
    if _check_bodies(snapshot, users, found, progress) and index.is_current:  # any other is never used
        progress(f"Checking the index of {snapshot.path.name}")
        writes: list[Row] = []

        def entries() -> Iterator[Row]:
            for rows, names in derived_rows(snapshot, rules, snapshot.visits()):
                writes.extend(names)
                yield from rows

        for due, stored in zip_longest(entries(), index.entry_rows()):
            if due != stored:
                request = " ".join(str(part)[:200] for part in (due or stored)[2:4])
                found.damage.append(f"{INDEX} does not follow from the exchanges and rules, first at {request}.")
                return
        if writes != list(index.write_rows()):
            found.damage.append(f"{INDEX} lists other writes than follow from the exchanges and rules.")


def _check_bodies(snapshot: Snapshot, users: dict[Body, list[str]], found: Verified, progress: Progress) -> bool:
    with reading(snapshot.path, WARC):
        snapshot.container.span(WARC)
    total, most = sum(body.size for body in users), limits.most_unpacked(snapshot.container.size)
    if total > most:
        raise over_limit(snapshot.path, f"its bodies would unpack to more than {most >> 20:,} MB")
    done, told, damaged = 0, 0, 0
    for body, requests in users.items():
        if done // _TOLD_EVERY_BYTES > told:
            told = done // _TOLD_EVERY_BYTES
            progress(f"Checking the bodies of {snapshot.path.name}: {done >> 20:,} of {total >> 20:,} MB")
        done, found.bodies = done + body.size, found.bodies + 1
        try:
            snapshot.check_body(body)
        except Damaged:
            others = f", which {len(requests) - 1:,} more share," if requests[1:] else ""
            found.damage.append(f"The body of {requests[0]}{others} is damaged.")
            if (damaged := damaged + 1) > MAX_NAMED:
                break
    return not damaged
