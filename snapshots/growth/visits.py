"""Reads new visits from their spool, as replay and the merge both take them."""

import string
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import quote, urljoin

from pydantic import BaseModel, ValidationError

from weblica.core.errors import InputError
from weblica.core.exchange import Exchange, Request, header
from weblica.http.findings import Operation
from weblica.http.kinds import operation_of
from weblica.http.roles import SAFE_METHODS, is_static
from weblica.snapshots.format.manifest import Grown, Visit
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool

VISIT = "visit.json"
FINISHED = "finished.txt"

_LOG_PREFIX = "visit-"
_UNTESTED = "it was first made after the recording, and not tested"


class VisitRecord(BaseModel):
    """What a spool knows of a visit beside its exchanges."""

    visit: Visit
    last_step: int | None = None
    """The exchanges of later steps are left out, since the episode broke off there."""


@dataclass(frozen=True)
class NewVisit:
    """A visit that is not in its snapshot yet."""

    visit: Visit
    exchanges: list[Exchange]
    log: Spool
    """Where the user's credentials for it are kept."""
    spool: Spool
    """Where its bodies are."""

    @property
    def grown(self) -> Grown:
        assert self.visit.grown
        return self.visit.grown

    def numbered(self, number: int) -> list[Exchange]:
        return [replace(exchange, visit=number) for exchange in self.exchanges]


def visit_log(spool: Spool, name: str) -> Spool:
    return Spool(spool.folder / f"{_LOG_PREFIX}{name}")


def name_of(log: Spool) -> str:
    return log.folder.name.removeprefix(_LOG_PREFIX)


def finished_names(spool: Spool, offset: int = 0) -> list[str]:
    """The visits whose episodes have ended, in that order. Each takes up its name and one more byte of the `offset`."""
    with suppress(FileNotFoundError), (spool.folder / FINISHED).open("rb") as finished:
        finished.seek(offset)
        return finished.read().decode().split("\n")[:-1]
    return []


class VisitReader:
    """Reads the visits that are to be added to `snapshot`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._has_asset: dict[tuple[Request, str], bool] = {}

    def every(self, spool: Spool) -> Iterator[NewVisit]:
        """All the spool's visits that count, the finished ones first."""
        kept = sorted(name_of(Spool(path.parent)) for path in spool.folder.glob(f"{_LOG_PREFIX}*/{VISIT}"))
        yield from (self.read(spool, name) for name in dict.fromkeys([*finished_names(spool), *kept]))

    def read(self, spool: Spool, name: str) -> NewVisit:
        log = visit_log(spool, name)
        try:
            record = VisitRecord.model_validate_json((log.folder / VISIT).read_bytes())
        except ValidationError:
            raise InputError(f"{log.folder / VISIT} is damaged. Delete {log.folder}.") from None
        last_step = record.last_step
        exchanges = [each for each in log.exchanges() if last_step is None or each.asked.step <= last_step]
        return NewVisit(record.visit, self._worth_keeping(record.visit, exchanges), log, spool)

    def assumed_messages(self, exchanges: Iterable[Exchange]) -> tuple[Operation, ...]:
        """Takes each new kind of write to leave a message, so that the page after it is not shown a second time."""
        sent = (each.request for each in exchanges if each.request.method not in SAFE_METHODS)
        names = dict.fromkeys(name for name in map(operation_of, sent) if name not in self._known_operations)
        return tuple(Operation(name=name, does="message", why=_UNTESTED) for name in names)

    @cached_property
    def _known_operations(self) -> set[str]:
        sent = (each.request for each in self._snapshot.exchanges() if each.request.method not in SAFE_METHODS)
        return {*map(operation_of, sent), *(found.name for found in self._snapshot.rules.findings.operations)}

    def _worth_keeping(self, visit: Visit, exchanges: list[Exchange]) -> list[Exchange]:
        exchanges = sorted(exchanges, key=lambda exchange: exchange.asked.order)
        if visit.grown and not visit.grown.screens:
            exchanges = self._with_their_targets([each for each in exchanges if _is_whole(each)])
        return [each for each in exchanges if not self._is_known_asset(each)]

    def _is_known_asset(self, exchange: Exchange) -> bool:
        if not is_static(exchange.request, exchange.status, exchange.headers):
            return False
        place = Request(exchange.request.method, exchange.request.url), exchange.body.digest
        if place not in self._has_asset:
            recorded = self._snapshot.index.with_key(self._key(exchange.request))
            own = (entry for entry in recorded if not self._snapshot.manifest.grown_of(entry.exchange.visit))
            self._has_asset[place] = any(entry.exchange.body == exchange.body for entry in own)
        return self._has_asset[place]

    def _with_their_targets(self, exchanges: list[Exchange]) -> list[Exchange]:
        """Leaves out each redirect whose target is missing, which may have been a bot wall."""
        kept: list[Exchange] = []
        reached: set[str] = set()
        for exchange in reversed(exchanges):
            onward = _redirected(exchange)
            if not onward or self._key(onward) in reached or self._snapshot.index.with_key(self._key(onward)):
                kept.append(exchange)
                reached.add(self._key(exchange.request))
        return kept[::-1]

    def _key(self, request: Request) -> str:
        return self._snapshot.rules.signature(request).key


def _is_whole(exchange: Exchange) -> bool:
    return exchange.status > 0 and (exchange.outcome == "complete" or bool(exchange.pieces))


def _redirected(exchange: Exchange) -> Request | None:
    """The request that a browser makes next."""
    if not (300 <= exchange.status < 400 and (location := header(exchange.headers, "location"))):
        return None
    with suppress(ValueError):  # it is no address, and leads nowhere
        location = urljoin(exchange.request.url, location)
    url = quote(location.partition("#")[0], safe=string.punctuation, encoding="latin-1", errors="replace")
    keeps_method = exchange.status in (307, 308) or exchange.request.method in ("GET", "HEAD")
    return replace(exchange.request, url=url) if keeps_method else Request("GET", url)
