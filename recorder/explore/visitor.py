"""One exploring visit: opens pages politely, gets past consent banners, and keeps a trail to learn rules from."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from playwright.async_api import Error as PlaywrightError

from weblica.browser import scripts
from weblica.core.actions import Action, Click, Goto, Wait
from weblica.core.exchange import Exchange, header
from weblica.core.flow import Flow, Step
from weblica.env.session import Session, StepResult
from weblica.env.web.blocked import RETRIES, pause_before_retry, why_blocked
from weblica.http.kinds import page_address
from weblica.http.values import looks_random
from weblica.recorder.drivers.flow import play
from weblica.recorder.explore.controls import Control, survey
from weblica.recorder.job import RecordingJob
from weblica.recorder.lab.crawl_policy import CrawlPolicy
from weblica.recorder.rules.generated_values import GeneratedValueWatcher
from weblica.snapshots.format.spool import Tail

MOST_BLOCKED_IN_A_ROW = 3
PAGES_WITH_BANNERS = 5
"""A site asks for consent on a visitor's first pages, or never."""


_DETAIN = scripts.source("detain", "weblica.recorder.explore")


class Visitor:
    """Acts for an explorer, from wherever its session stands. It keeps to the crawl policy and sends no writes."""

    def __init__(self, job: RecordingJob, visit: int, session: Session, policy: CrawlPolicy, trail: Flow) -> None:
        """The `trail` leads from the start to the state that the session is in."""
        self._job = job
        self.visit = visit
        self._policy = policy
        self.session = session
        session.limit_writes("none")
        session.hurry()
        self._tail = Tail(job.spool)
        self._trail = trail
        """The steps that are replayed to learn rules."""
        self._since_trail: list[Action] = []
        """The actions from the end of the trail to here."""
        self._generated = GeneratedValueWatcher(job.spool, session)
        self._limited: Exchange | None = None
        """The exchange in which the site has just answered 429."""
        self._cookies: list[dict[str, Any]] = []
        """Those with which each page is opened."""
        self._pages_opened = self._blocked_in_a_row = 0
        self.url = ""
        self.controls: list[Control] = []
        """Those of the page on the screen, as of the latest `look`."""
        self.exchanges: list[Exchange] = []
        """Those that have ended since `take_exchanges` was last called."""
        self.asked: set[tuple[str, bool]] = set()
        """The addresses that this visitor has asked for, and whether as pages."""
        self.held_back: set[tuple[str, str]] = set()
        """The method and address of each request that the guard did not send."""
        self.fetched = False
        """Whether the latest action asked the site for anything."""
        self.left_for: list[str] = []
        """Where the latest click would have led, had it been let."""

    @property
    def unwelcome(self) -> bool:
        return self._blocked_in_a_row >= MOST_BLOCKED_IN_A_ROW

    def take_exchanges(self) -> list[Exchange]:
        taken, self.exchanges = self.exchanges, []
        return sorted(taken, key=lambda exchange: exchange.asked.order)

    async def arrive(self, url: str) -> str:
        """Opens the first page, which must load, and returns its address."""
        self._job.progress(f"Opening {url}")
        async for result in play(self.session, Flow(start=url, steps=())):
            self.url = page_address(result.observation.url)
            self._note_refusals(result)
        self._since_trail = [Goto(url=url)]
        self._policy.asked_at(time.monotonic())
        self._note_exchanges(self._tail.read_new())
        await self._keep_cookies()
        return self.url

    async def open(self, url: str) -> bool:
        """Opens an address, and returns whether a page of the site is now on the screen."""
        await self._restore_cookies()
        self.controls = []
        for attempt in range(RETRIES + 1):
            self._since_trail = []
            await self.session.page.call(_DETAIN, False)
            before = self.session.page.response
            result = await self.do(Goto(url=url))
            if not await self._back_off(attempt):
                break
        response = self.session.page.response
        if response and response is not before and (why := await why_blocked(self.session, result.observation)):
            self._blocked_in_a_row += 1
            self._job.mark_blocked(self.visit, response.url, why)
            return False
        self._blocked_in_a_row = 0
        if result.error or result.downloads or not self._policy.is_on_site(self.url):
            return False
        await self._answer_consent_banner()
        return True

    async def look(self) -> list[Control]:
        self.controls = await survey(self.session)
        return self.controls

    async def do(self, action: Action, detain: bool = False) -> StepResult:
        """Waits for its turn and acts. With `detain`, navigations are stopped and listed in `left_for`."""
        await self._policy.wait_turn()
        if detain:
            await self.session.page.call(_DETAIN, True)
        request_count = self.session.request_count
        began = time.monotonic()
        result = await self.session.do(action, step=len(self._trail.steps) + len(self._since_trail) + 1)
        self._note_refusals(result)
        wanted = await self.session.page.call(_DETAIN, False) if detain else None
        self.left_for = [url for url in wanted if isinstance(url, str)] if isinstance(wanted, list) else []
        self.url = page_address(result.observation.url)
        self.fetched = self.session.request_count != request_count
        if self.fetched:
            self._policy.asked_at(began)
        if not result.error and not self.left_for:
            self._since_trail.append(action)
        self._note_exchanges(self._tail.read_new())
        return result

    async def try_out(self, action: Action) -> StepResult:
        """Acts without leaving the page. After a 429, waits and acts again."""
        for attempt in range(RETRIES + 1):
            result = await self.do(action, detain=True)
            if not await self._back_off(attempt):
                break
        return result

    async def click_link(self, link: Control) -> None:
        """Clicks a link, even in a closed menu. The page is left only if a script opens the link in place."""
        if link.shown and not (await self.try_out(Click(selector=link.selector))).error:
            return
        await self._policy.wait_turn()
        await self.session.page.call(_DETAIN, True)
        await self.session.announce(link.trigger)
        await self.session.page.call("selector => document.querySelector(selector)?.click()", link.selector)
        await self.do(Wait(), detain=True)

    async def fetch(self, url: str) -> None:
        """Reads an address as a script of the page would."""
        await self._policy.wait_turn()
        await self.session.page.call(
            "url => void fetch(url, {mode: 'no-cors'}).then(r => r.blob()).catch(() => {})", url
        )
        await self.do(Wait())
        self._policy.asked_at(time.monotonic())

    async def _answer_consent_banner(self) -> None:
        """Agrees to a consent banner if it can, since declining often hides content."""
        self._pages_opened += 1
        if self._pages_opened > PAGES_WITH_BANNERS:
            return
        with suppress(PlaywrightError):
            for frame in (await self.session.page.frames())[:8]:
                answers = [control for control in await survey(self.session, frame) if control.consent]
                if answer := min(answers, key=lambda control: control.consent != "agree", default=None):
                    await self.do(Click(selector=answer.selector))
                    return await self._keep_cookies()

    async def _keep_cookies(self) -> None:
        self._cookies = await self.session.page.cookies()

    async def _restore_cookies(self) -> None:
        """Undoes what exploring has chosen, such as a language, so that each page is as a new reader would see it."""
        earlier = {cookie["name"]: cookie["value"] for cookie in self._cookies}
        now = {cookie["name"]: cookie["value"] for cookie in await self.session.page.cookies()}
        chosen = {name for name, value in now.items() if value != earlier.get(name) and not looks_random(value)}
        for name in chosen:
            await self.session.page.drop_cookie(name)
        if restored := [cookie for cookie in self._cookies if cookie["name"] in chosen]:
            await self.session.page.add_cookies(restored)

    async def _back_off(self, attempt: int) -> bool:
        """Waits if the latest action met a 429. Returns whether to try it again."""
        seconds = pause_before_retry(header(self._limited.headers, "retry-after"), attempt) if self._limited else None
        if seconds is None:
            return False
        self._job.progress(f"The site says there are too many requests; waiting {seconds:.0f} s")
        self._policy.slow_down()
        await asyncio.sleep(seconds)
        return True

    def _note_refusals(self, result: StepResult) -> None:
        self.held_back |= {(refusal["method"], refusal["url"]) for refusal in result.report.refused}

    def _note_exchanges(self, exchanges: list[Exchange]) -> None:
        """Notes an action's exchanges. If one has a new generated value, the actions that led here join the trail."""
        self._limited = None
        exchanges = [exchange for exchange in exchanges if exchange.visit == self.visit]
        self.exchanges += exchanges
        for exchange in exchanges:
            self.asked.add((exchange.request.url, exchange.request.is_navigation))
            if exchange.status == 429 and self._policy.is_on_site(exchange.request.url):
                self._limited = exchange
        if self._generated.has_new(exchanges, self._since_trail):
            steps = (*self._trail.steps, *(Step(action=action) for action in self._since_trail))
            self._trail = self._job.to_learn[self.visit] = self._trail.model_copy(update={"steps": steps})
            self._since_trail = []
