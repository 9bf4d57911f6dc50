"""Records a page's polls in each state in which a step ends, since a timer may fire in any of them.

They are repeated beside the flow's own run: a second run would be given other ids, which the polls may list.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import Hashable

from weblica.cache.guards.writes import may_be_probed
from weblica.core.exchange import Exchange, Request, header
from weblica.http.fields import request_fields
from weblica.http.intent import is_token
from weblica.http.values import as_time
from weblica.recorder.experiments.run import Run
from weblica.recorder.lab.lab import Lab
from weblica.recorder.lab.reader import Reader

MOST_POLLS = 20
"""How many are repeated after one step."""
LEAST_PERIOD_MS = 900
"""Two reads that are closer together belong to one burst, and show no timer."""
PATIENCE_S = 5
"""A repeat that takes longer is taken for a long poll."""

_RANDOM_FRACTION = re.compile(r"0\.\d{8,}")


class Polls:
    """Goes along with each flow while it is recorded."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._changes = self._messages = 0
        """How many changes of state, and socket messages, the flow had made by its previous step."""
        self._left_alone: set[Hashable] = set()

    async def follow(self, run: Run) -> None:
        """Repeats the polls that the page has not made in the state to which its latest step has led."""
        entries, changes = run.index()
        # An open socket is not in the spool yet, so any of its messages may have been a write.
        has_sent = run.session.socket_message_count > (self._messages if run.step else 0)
        has_changed = len(changes) > (self._changes if run.step else 0)
        self._changes, self._messages = len(changes), run.session.socket_message_count
        if not has_sent and not has_changed:
            return
        reads = [entry for entry in entries if entry.role == "read"]
        made = {_identity(read.exchange.request) for read in reads if read.state == len(changes) and not has_sent}
        loaded = max((each.asked.order for each in run.exchanges if _opens_page(each.request)), default=0)
        polls = self._polls_among([read.exchange for read in reads if read.exchange.asked.order > loaded])
        if not (due := [poll for poll in polls if _identity(poll.request) not in made | self._left_alone]):
            return
        reader = await run.reader()
        if repeated := [now for poll in due[:MOST_POLLS] if (now := await self._repeat(reader, poll))]:
            title = f"polling after step {run.step} of {run.flow.name or 'the flow'}"
            self._lab.store(self._lab.add_reading_visit(title, (run.visit, run.step)), repeated)

    def _polls_among(self, reads: list[Exchange]) -> list[Exchange]:
        """The latest read of each poll. Those that were seen to recur come first."""
        by_identity: dict[Hashable, list[Exchange]] = defaultdict(list)
        for read in reads:
            if self._lab.is_own(read) and not read.request.is_navigation:
                by_identity[_identity(read.request)].append(read)
        prompt = [series for series in by_identity.values() if not any(map(_is_long_poll, series))]
        recurring = [series[-1] for series in prompt if _recurs(series)]
        return recurring + [series[-1] for series in prompt if not _recurs(series) and self._may_recur(series[0])]

    def _may_recur(self, read: Exchange) -> bool:
        """Whether it may be a poll whose timer has not fired yet. Asking for a token again may void the page's."""
        name = read.request.url.partition("?")[0].rstrip("/").rpartition("/")[2]
        gives_token = is_token(f"path.{name}") or "token" in name.lower()
        return not read.asked.acting and may_be_probed(read.request, self._lab.site) and not gives_token

    async def _repeat(self, reader: Reader, poll: Exchange) -> Exchange | None:
        """The site's present response, if that holds for as long as the state does."""
        lab, now = self._lab, await self._again(reader, poll)
        if not now or now.status == 401:  # the page may have renewed a credential since
            return None
        if not lab.same(poll, now) and (control := await self._again(reader, poll)) and lab.same(poll, control):
            self._left_alone.add(_identity(poll.request))
            lab.job.warn(f"{poll.request.url} gave a message only once, and not to the flow. Let its step expect it.")
            return None
        return now

    async def _again(self, reader: Reader, poll: Exchange) -> Exchange | None:
        await self._lab.policy.wait_turn()  # which is none of the site's delay
        try:
            async with asyncio.timeout(PATIENCE_S):
                return await reader.again(poll)
        except TimeoutError:
            self._left_alone.add(_identity(poll.request))
            return None


def _identity(request: Request) -> Hashable:
    """Equal for all the requests of one poll. The rules for its times and cache busters are not learned yet."""
    fields = ((name, value) for name, value in request_fields(request) if not name.startswith("header."))
    lasting = tuple((name, value) for name, value in fields if not as_time(value) and not _is_buster(name, value))
    return request.method, request.url.partition("?")[0], lasting


def _is_buster(name: str, value: str) -> bool:
    return name == "query._" or bool(_RANDOM_FRACTION.fullmatch(value))


def _opens_page(request: Request) -> bool:
    return request.is_navigation and header(request.headers, "sec-fetch-dest") not in ("iframe", "frame")


def _recurs(series: list[Exchange]) -> bool:
    return series[-1].asked.ms - series[0].asked.ms >= LEAST_PERIOD_MS


def _is_long_poll(read: Exchange) -> bool:
    """Whether it waits for news, which a repeat would take from the page. socket.io may answer at once."""
    return read.answered.ms - read.asked.ms >= LEAST_PERIOD_MS or "EIO=" in read.request.url
