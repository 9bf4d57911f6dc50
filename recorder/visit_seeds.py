"""Chooses the seed and clock of a visit that may write.

Two visits with the same seed and clock generate the same ids, so on the live site the second would overwrite the
first's items. Episodes replay with the snapshot's seed and clock, so a visit keeps those while that is harmless.
"""

import math
import secrets
from datetime import UTC, datetime
from functools import lru_cache, partial

from weblica.cache.guards.writes import may_be_probed
from weblica.core.exchange import Exchange, Request
from weblica.core.flow import Flow
from weblica.http.roles import is_analytics
from weblica.recorder.rules.generated_values import carries_made_up
from weblica.recorder.rules.trials import typed_texts
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.manifest import Manifest, Setting
from weblica.snapshots.format.spool import Spool

_LONGEST_GAP_S = 30

_starts_given: set[int] = set()


def new_seed() -> int:
    return secrets.randbits(52)


def new_start(earliest: float) -> datetime:
    """A start time, in whole seconds, that no other recording in this process has. Many may run at once."""
    second = int(earliest)
    while second in _starts_given:
        second += 1
    _starts_given.add(second)
    return datetime.fromtimestamp(second, UTC)


def setting_for_next_visit(spool: Spool, extending: bool) -> Setting | None:
    """A new seed and clock for the next visit, or None if it can use the snapshot's.

    An extension always gets its own, since the ids that other copies of the snapshot have sent are not known.
    """
    manifest = spool.manifest
    exchanges = list(spool.exchanges())
    writes = [exchange for exchange in exchanges if _may_write(exchange.request, manifest.start_url)]
    read = lru_cache(maxsize=64)(partial(read_body, spool))
    flows = {number: visit.flow for number, visit in enumerate(manifest.visits) if visit.flow}

    def sent_an_id(write: Exchange) -> bool:
        typed = typed_texts(flows.get(write.visit, Flow(steps=()))).values()
        visit = [exchange for exchange in exchanges if exchange.visit == write.visit]
        return carries_made_up(write, visit, set(typed), read)

    if not extending and not any(map(sent_an_id, writes)):
        return None
    latest = max((_ended_at(write, manifest) for write in writes), default=manifest.started.timestamp())
    started = new_start(math.ceil(latest) + 1 + secrets.randbelow(_LONGEST_GAP_S))
    return manifest.setting_of(None).model_copy(update={"started": started, "seed": new_seed()})


def _may_write(request: Request, start_url: str) -> bool:
    return not may_be_probed(request, start_url) and not is_analytics(request, start_url)


def _ended_at(exchange: Exchange, manifest: Manifest) -> float:
    """The page's time when it last sent anything in this exchange, as a timestamp."""
    ms = max([exchange.asked.ms, *(piece.moment.ms for piece in exchange.pieces if piece.from_page)])
    return manifest.setting_of(exchange.visit).started.timestamp() + ms / 1000
