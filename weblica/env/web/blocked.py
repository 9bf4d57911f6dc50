"""Tells when a site turns a visitor away: with a rate limit, which is waited out, or with a test for humans."""

from contextlib import suppress
from datetime import UTC, datetime

from pydantic import TypeAdapter, ValidationError

from weblica.browser import scripts
from weblica.cache.record.bot_walls import MOST_CHARACTERS, PageOutline, is_wall
from weblica.core.errors import EnvError, WeblicaError
from weblica.core.observation import Observation
from weblica.env.session import Session
from weblica.http.retry_after import retry_after

RETRIES = 3
LONGEST_PAUSE_S = 120

_ELEMENTS = TypeAdapter(list[tuple[str, list[tuple[str, str]]]])


class Blocked(WeblicaError):
    """A site turned the recorder away."""

    def __init__(self, url: str, why: str) -> None:
        super().__init__(f"{url} is blocked: {why}. Ask the site's owner for access, or try later.")


class BlockedAtStart(EnvError):
    """A live task's first page turned the agent away."""


def pause_before_retry(header_value: str, attempt: int) -> float | None:
    """Seconds to wait after a 429, or None if it is time to give up. The first attempt is 0."""
    asked = retry_after({"retry-after": header_value}, datetime.now(UTC)) or 0.0
    return max(asked, 2.0**attempt) if attempt < RETRIES and asked <= LONGEST_PAUSE_S else None


async def why_blocked(session: Session, observation: Observation) -> str | None:
    """Why the page on the screen is not the one that was asked for, if it is not."""
    if not (response := session.page.response):
        return None
    if response.status == 429:
        return "the site keeps answering 429, too many requests"
    page = PageOutline(" ".join(f"{observation.title} {observation.text}".split()))
    if len(page.text) <= MOST_CHARACTERS:
        elements = await session.page.evaluate(scripts.call("outline"), isolated=True)
        with suppress(ValidationError):  # the script failed, or the page is gone
            for tag, attributes in _ELEMENTS.validate_json(str(elements)):
                page.add(tag, attributes)
    walled = is_wall(response.status, tuple(response.headers.items()), page)
    return "the site asks for proof that the visitor is human" if walled else None
