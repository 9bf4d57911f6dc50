"""Checks that a snapshot is whole, and that it is what its digest says."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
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
_PROGRESS_BYTES = 256 << 20


@dataclass
class Verified:
    """The result of `verify`: whether the snapshot is sound, a sentence for each fault, and what was checked."""

    ok: bool = False
    digest: str = ""
    """Computed from the content. Empty if that cannot be read."""
    damage: list[str] = field(default_factory=list)
    members: int = 0
    bodies: int = 0


def verify(path: StrPath, *, progress: Progress = quiet) -> Verified:
    """Checks every byte of a snapshot. Damage is reported in the result.

    Raises InputError only for a file that is no snapshot, is of a newer format, or is over a limit.
    """
    result = Verified()
    with _collecting_damage(result), closing(Container(Path(path))) as container, ExitStack() as stack:
        snapshot = None
        with _collecting_damage(result):
            snapshot = stack.enter_context(Snapshot(path))
        progress(f"Checking the members of {container.path.name}")
        _check_members(container, result)
        if snapshot:
            _check_content(snapshot, result, progress)
    result.ok = not result.damage
    if len(result.damage) > MAX_NAMED:
        result.damage[MAX_NAMED:] = ["There is more damage."]
    return result


def require_sound(path: StrPath, progress: Progress) -> None:
    if damage := verify(path, progress=progress).damage:
        raise InputError(f"{path} is not sound. {' '.join(damage[:2])} Copy or record it again.")


@contextmanager
def _collecting_damage(result: Verified) -> Iterator[None]:
    try:
        yield
    except Damaged as error:
        if (sentence := f"It {error.fault}.") not in result.damage[:MAX_NAMED]:
            result.damage.append(sentence)


def _check_members(container: Container, result: Verified) -> None:
    with _collecting_damage(result), reading(container.path, SEAL):
        sealed = parse_json(container.read(SEAL, checked=False))["hash"]
        if sealed != f"sha256:{hashlib.sha256(container.read(DESCRIPTION, checked=False)).hexdigest()}":
            result.damage.append(f"{DESCRIPTION} does not have the hash that {SEAL} gives it.")
    listed = container.listed
    result.damage += [f"{name[:200]} is missing." for name in listed if name not in container.members]
    for name, info in container.members.items():
        if name.startswith("/") or "\\" in name or ":" in name or ".." in name.split("/"):
            result.damage.append(f"The member {name[:200]} has a name that leaves its folder.")
        elif name in listed:
            result.members += 1
            with _collecting_damage(result):
                for _ in container.chunks(name):
                    pass
        elif name not in (DESCRIPTION, SEAL) and (info.file_size or not name.endswith("/")):
            result.damage.append(f"{name[:200]} is not listed in {DESCRIPTION}.")


def _check_content(snapshot: Snapshot, result: Verified, progress: Progress) -> None:
    index = snapshot.stored_index
    if not index.is_intact():
        raise Damaged(snapshot.path, f"is damaged in {INDEX}")
    digest = hashlib.sha256(snapshot.container.read(MANIFEST) + snapshot.container.read(RULES))
    requests_by_body: dict[Body, list[str]] = {}
    places = []
    for exchange in snapshot.exchanges():
        digest.update(EXCHANGE_JSON.dump_json(exchange, exclude_defaults=True))
        places.append((exchange.visit, exchange.asked.order))
        if exchange.body.size:
            requests_by_body.setdefault(exchange.body, []).append(
                f"{exchange.request.method} {exchange.request.url[:200]}"
            )
    result.digest = digest.hexdigest()
    if result.digest != snapshot.digest:
        result.damage.append(f"It claims the digest {snapshot.digest}, but its content has {result.digest}.")
    if places != sorted(places):
        result.damage.append(f"{INDEX} has its exchanges out of order.")
    rules = snapshot.rules
    if _check_bodies(snapshot, requests_by_body, result, progress) and index.is_current:  # any other is never used
        progress(f"Checking the index of {snapshot.path.name}")
        writes: list[Row] = []

        def entries() -> Iterator[Row]:
            for rows, names in derived_rows(snapshot, rules, snapshot.visits()):
                writes.extend(names)
                yield from rows

        for expected, stored in zip_longest(entries(), index.entry_rows()):
            if expected != stored:
                request = " ".join(str(part)[:200] for part in (expected or stored)[2:4])
                result.damage.append(f"{INDEX} does not follow from the exchanges and rules, first at {request}.")
                return
        if writes != list(index.write_rows()):
            result.damage.append(f"{INDEX} lists other writes than follow from the exchanges and rules.")


def _check_bodies(
    snapshot: Snapshot, requests_by_body: dict[Body, list[str]], result: Verified, progress: Progress
) -> bool:
    """Returns whether all the bodies are sound."""
    with reading(snapshot.path, WARC):
        snapshot.container.span(WARC)
    total, most = sum(body.size for body in requests_by_body), limits.most_unpacked(snapshot.container.size)
    if total > most:
        raise over_limit(snapshot.path, f"its bodies would unpack to more than {most >> 20:,} MB")
    done = reported = damaged = 0
    for body, requests in requests_by_body.items():
        if done // _PROGRESS_BYTES > reported:
            reported = done // _PROGRESS_BYTES
            progress(f"Checking the bodies of {snapshot.path.name}: {done >> 20:,} of {total >> 20:,} MB")
        done += body.size
        result.bodies += 1
        try:
            snapshot.check_body(body)
        except Damaged:
            others = f", which {len(requests) - 1:,} more share," if requests[1:] else ""
            result.damage.append(f"The body of {requests[0]}{others} is damaged.")
            damaged += 1
            if damaged > MAX_NAMED:
                break
    return not damaged
