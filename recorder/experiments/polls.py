"""Records a page's polls in each state in which a step ends, since a timer may fire in any of them.

They are repeated beside the flow's own run: a second run would be given other ids, which the polls may list.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from weblica.cache.guards.writes import may_be_probed
from weblica.core.exchange import Exchange, Request, header
from weblica.http.fields import request_fields
from weblica.http.intent import is_token
from weblica.http.kinds import kind_of
from weblica.http.values import as_time
from weblica.recorder.experiments.lab import Lab
from weblica.recorder.experiments.reader import Reader
from weblica.recorder.experiments.run import Run

MOST_POLLS = 20
"""How many are repeated after one step."""
LEAST_PERIOD_MS = 900
"""Two reads that are closer together belong to one burst, and show no timer."""
PATIENCE_S = 5
"""A repeat that takes longer is taken for a long poll."""

_RANDOM_FRACTION = re.compile(r"0\.\d{8,}")

_Place = tuple[int, int]
"""A flow's visit, and one of its steps."""
_History = tuple[str, ...]
"""The names of the states that the writes up to a place have led to."""


@dataclass
class _Round:
    """The polls that were repeated after one step."""

    title: str
    after: _Place
    reads: list[Exchange] = field(default_factory=list)


class Polls:
    """Goes along with each flow while it is recorded. What it reads is in the snapshot only after `store`."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._runs: dict[int, Run] = {}
        """By visit."""
        self._rounds: list[_Round] = []
        self._changes = self._messages = 0
        """How many changes of state, and socket messages, the flow had made by its previous step."""
        self._left_alone: set[Hashable] = set()

    async def follow(self, run: Run) -> None:
        """Repeats the polls that the page has not made in the state to which its latest step has led."""
        self._runs[run.visit] = run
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
        title = f"polling after step {run.step} of {run.flow.name or 'the flow'}"
        self._rounds.append(latest := _Round(title, (run.visit, run.step)))
        reader = await run.reader()
        for poll in due[:MOST_POLLS]:
            if now := await self._repeat(reader, poll):
                latest.reads.append(now)

    def store(self) -> None:
        """Adds the polls to the snapshot, once the effects of all writes are known."""
        if not self._rounds:
            return
        lab, histories = self._lab, self._histories()
        stored: set[tuple[_History, Hashable]] = set()
        for each in sorted(self._rounds, key=lambda each: len(histories[each.after]), reverse=True):
            here = histories[each.after]
            reads = []
            for read in each.reads:
                poll = _identity(read.request)
                hidden = self._inferring_past(here, kind_of(read.request), histories)
                if (here, poll) not in stored and all((later, poll) in stored for later in hidden):
                    stored.add((here, poll))
                    reads.append(read)
            if reads:
                lab.store(lab.job.add_visit(each.title, each.after), reads)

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

    def _histories(self) -> dict[_Place, _History]:
        """The history at the end of each step of each flow, with the messages of its sockets."""
        histories = {}
        for visit, run in self._runs.items():
            changes = run.index()[1]
            for step in range(run.step + 1):
                histories[visit, step] = tuple(change.state for change in changes if change.step <= step)
        return histories

    def _inferring_past(self, here: _History, kind: str, histories: dict[_Place, _History]) -> list[_History]:
        """The later states that infer this kind of read from an earlier one.

        Replay goes by the latest recording, so one that is made here would hide the earlier one from them.
        """
        visits = self._lab.job.spool.manifest.visits

        def history(visit: int | None) -> _History:
            place = None if visit is None else visits[visit].after
            return histories.get(place, ()) if place else ()

        effects = (effect for effect in self._lab.findings.effects if kind in effect.kinds)
        ends = (history(effect.visit) for effect in effects if len(history(effect.since)) < len(here))
        return [end for end in ends if len(end) > len(here) and end[: len(here)] == here]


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
