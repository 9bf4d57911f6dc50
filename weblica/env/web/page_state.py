"""Lets a task's checks look at an episode's browser."""

from collections.abc import Sequence
from typing import Any

from weblica.browser.process.devtools import Params
from weblica.cache.proxy.protocol import Report
from weblica.core.actions import Goto
from weblica.core.errors import BrokenCheck, EnvError
from weblica.core.observation import Observation
from weblica.core.traffic import SentRequest, is_missed_page
from weblica.core.urls import origin_of
from weblica.env.session import Session

SCRIPT_PATIENCE_S = 10


class BrowserPageState:
    """The `PageState` of a running session, whose latest observation is `seen`."""

    def __init__(self, session: Session, seen: Observation) -> None:
        self._session = session
        self.start_url = session.config.channel.start_url
        self.requests: Sequence[SentRequest] = session.fidelity.watched
        self.report = Report()
        """What the pages that the checks have opened missed, and which grown visits answered them."""
        self._show(seen)

    def _show(self, seen: Observation) -> None:
        self.url, self.text = seen.url, seen.text
        self.status = self._session.fidelity.status
        self.doubts = self._session.fidelity.doubts

    async def evaluate(self, expression: str) -> Any:
        return (await self._run(expression, by_value=True)).get("value")

    async def is_truthy(self, expression: str) -> bool:
        result = await self._run(expression, by_value=False)
        if "objectId" in result:  # a promise has no verdict yet, and would pass whatever it comes to
            return result.get("subtype") != "promise" and result["type"] != "function"
        return bool(result.get("value")) or result.get("unserializableValue", "NaN") not in ("NaN", "-0", "0n")

    async def stored(self, area: str, key: str) -> str | None:
        return await self._session.page.stored(origin_of(self.start_url), area, key)

    async def open(self, url: str) -> bool:
        """Opens a page, and returns whether it came. A live site that is down raises EnvError: that is no verdict."""
        session = self._session
        result = await session.do(Goto(url=url))
        self.report.misses += result.report.misses
        self.report.visits += result.report.visits
        status = session.page.response.status if session.page.response else 0
        if session.live and (status >= 500 or url.partition("#")[0] in result.report.failures):
            raise EnvError(f"Cannot open {url}, which a check reads. Try again when the site is up.")
        self._show(result.observation)
        held_back = any(refusal["url"] == url.partition("#")[0] for refusal in result.report.refused)
        return not held_back and not is_missed_page(url, result.report.misses)

    async def _run(self, expression: str, by_value: bool) -> Params:
        """DevTools' description of the value, or `{}` if it throws. On a live page, V8 refuses any side effect."""
        may_do_harm = self._session.online and not self._session.config.disposable
        outcome = await self._session.page.evaluate_untrusted(
            expression, SCRIPT_PATIENCE_S, returnByValue=by_value, throwOnSideEffect=may_do_harm
        )
        thrown = outcome.get("exceptionDetails", {}).get("exception", {})
        if thrown.get("className") == "SyntaxError" and "\n    at " not in thrown["description"]:  # it never ran
            raise BrokenCheck(f"The task's check is not valid JavaScript ({thrown['description']}). Mend the task.")
        return {} if "exceptionDetails" in outcome else dict(outcome.get("result", {}))
