"""Items whose ids the page made up: what each recorded visit calls them, and what this episode does."""

from collections import defaultdict
from dataclasses import dataclass

from weblica.cache.replay.echo import spelled_pairs, swap_request
from weblica.core.exchange import Request


@dataclass(frozen=True, slots=True)
class MappedRequest:
    """A request in the words of some visits."""

    request: Request
    visits: frozenset[int] | None = None
    """Those that know the items it names, or None if it names none."""
    ids: frozenset[str] = frozenset()


class IdMap:
    """Two visits may have other ids for one item, or one id for different items. Hence each has its own table."""

    def __init__(self) -> None:
        self._asked: dict[int, dict[str, str]] = defaultdict(dict)

    def bind(self, visit: int, recorded: str, asked: str) -> None:
        self._asked[visit].setdefault(recorded, asked)

    def in_visit(self, visit: int) -> dict[str, str]:
        """From each recorded id to this episode's."""
        return self._asked.get(visit, {})

    def readings(self, request: Request) -> list[MappedRequest]:
        found: dict[tuple[Request, frozenset[str]], set[int]] = defaultdict(set)
        text = request.url.encode() + b" " + request.body if self._asked else b""
        for visit, table in self._asked.items():
            named = {a: r for r, a in table.items() if any(spelled in text for spelled in spelled_pairs({a: r}))}
            if named:
                found[swap_request(request, spelled_pairs(named)), frozenset(named.values())].add(visit)
        return [MappedRequest(said, frozenset(visits), ids) for (said, ids), visits in found.items()] or [
            MappedRequest(request)
        ]
