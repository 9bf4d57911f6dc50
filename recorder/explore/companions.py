"""The reads that a page makes about its own item, such as `/issues/4/history` from `/issues/4`.

Once the browser has shown one, the same is fetched for the page's siblings.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import urlsplit

from weblica.cache.guards.writes import may_be_probed
from weblica.core.exchange import Exchange, header, without
from weblica.core.urls import origin_of
from weblica.http.kinds import kind_of, template_of
from weblica.recorder.lab.lab import Lab
from weblica.recorder.lab.state import KnownState

MOST_A_TEMPLATE = 3


class Companions:
    """By template, some reads that a page of it made and that name its item."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._by_template: dict[str, dict[str, Exchange]] = defaultdict(dict)

    def learn(self, exchanges: Iterable[Exchange]) -> list[Exchange]:
        """Takes up the companions among a page's exchanges, and returns them."""
        found = []
        for exchange in filter(self._lab.is_own, exchanges):
            request, page = exchange.request, header(exchange.request.headers, "referer")
            is_read = request.method == "GET" and may_be_probed(request, self._lab.site)
            if request.is_navigation or not is_read or request in self._lab.unrepeatable:
                continue
            known = self._by_template[template_of(page)]
            if _naming(page, request.url) and (kind_of(request) in known or len(known) < MOST_A_TEMPLATE):
                known.setdefault(kind_of(request), exchange)
                found.append(exchange)
        return found

    async def fetch(self, state: KnownState, budget: int) -> None:
        """Records up to `budget` of the companions that the state's pages lack."""
        known = set(state.known_reads())
        for url in list(state.known_pages()):
            for model in self._by_template.get(template_of(url), {}).values():
                own = header(model.request.headers, "referer")
                if not (item := _item_of(url)) or not (names := _naming(own, model.request.url)):
                    continue
                address = model.request.url[: names.start()] + item + model.request.url[names.end() :]
                headers = (*without(model.request.headers, "referer"), ("Referer", url))
                request = replace(model.request, url=address, headers=headers)
                if (key := self._lab.key(request)) not in known and _parent(own) == _parent(url):
                    known.add(key)
                    if (budget := budget - 1) < 0:
                        return
                    if await self._lab.policy.allows(address) and (
                        read := await state.reader.fetch(request, model.asked.ms)
                    ):
                        await state.keep(read)


def _item_of(page: str) -> str:
    """The last segment of the page's path, if that is an id."""
    last = urlsplit(page).path.rstrip("/").rpartition("/")[2]
    return last if re.search(r"\d", last) else ""


def _parent(page: str) -> str:
    return urlsplit(page).path.rstrip("/").rpartition("/")[0]


def _naming(page: str, url: str) -> re.Match[str] | None:
    """Where an address names the page's item, if it does so exactly once."""
    item = _item_of(page)
    found = list(re.compile(rf"(?<=[/=]){re.escape(item)}(?![\w-])").finditer(url, len(origin_of(url)))) if item else []
    return found[0] if len(found) == 1 else None
