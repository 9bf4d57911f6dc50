"""Tells whether a task's checks hold at the end of an episode, and why not."""

import json
from collections.abc import Sequence
from typing import Any, Protocol
from urllib.parse import parse_qsl, unquote, unquote_plus, urljoin, urlsplit

from weblica.core import checks
from weblica.core.flow import shows
from weblica.core.task import Task
from weblica.core.traffic import Doubts, SentRequest
from weblica.core.urls import host_of, without_login
from weblica.tasks.answers import why_wrong


class PageState(Protocol):
    """The browser, as an episode left it."""

    start_url: str
    url: str
    text: str
    requests: Sequence[SentRequest]
    status: int
    """That of the page on the screen, or 0 if it is not known."""
    doubts: Doubts

    async def evaluate(self, expression: str) -> Any:
        """Its value as JSON, or None if it fails."""

    async def is_truthy(self, expression: str) -> bool: ...

    async def stored(self, area: str, key: str) -> str | None:
        """Raises LookupError if the start site's storage is out of reach."""

    async def open(self, url: str) -> bool:
        """False if the snapshot lacks that page, or the guards hold it back."""


async def why_unmet(task: Task, page: PageState, answer: str | None) -> str | None:
    """A sentence on the first check that does not hold, or None if all do.

    Checks that open another page come last, so that the others see the final one.
    """
    numbered = sorted(enumerate(task.checks, 1), key=lambda pair: any(map(_opens_page, checks.singles((pair[1],)))))
    for number, check in numbered:
        reasons = []
        for single in checks.singles((check,)):
            if not (reason := await _why_check_fails(single, task, page, answer)):
                break
            reasons.append(f"{single.kind}: {reason}" if isinstance(check, checks.AnyCheck) else reason)
        else:
            return f"Check {number} ({check.kind}) does not hold: {'; '.join(reasons)}."
    return None


def is_at(url: str, check: checks.UrlCheck, start_url: str) -> bool:
    goal = urljoin(start_url, check.url)
    if check.match == "exact":
        return without_login(url) == without_login(goal)
    given, wanted = urlsplit(url), urlsplit(goal)
    path, goal_path = (unquote(parts.path).removesuffix("index.html").rstrip("/") for parts in (given, wanted))
    values = [(name, _normalized(value)) for name, value in parse_qsl(given.query, keep_blank_values=True)]
    asked = [(name, _normalized(value)) for name, value in parse_qsl(wanted.query, keep_blank_values=True)]
    return (
        host_of(url) == host_of(goal)
        and (path == goal_path or (check.match == "within" and path.startswith(goal_path + "/")))
        and {pair for pair in values if pair[0] in dict(asked)} == set(asked)
        and unquote(wanted.fragment) in ("", unquote(given.fragment))
    )


def fits(value: Any, pattern: Any) -> bool:
    """Whether stored JSON is what a `StorageCheck` asks for."""
    if isinstance(pattern, dict):
        return isinstance(value, dict) and all(fits(value.get(key), item) for key, item in pattern.items())
    if isinstance(pattern, list):
        items = [] if value is None else value
        return isinstance(items, list) and len(items) == len(pattern) and _has_perfect_matching(items, pattern)
    if value is None or pattern is None or isinstance(value, dict | list):
        return value is pattern
    if any(isinstance(one, int | float) and not isinstance(one, bool) for one in (value, pattern)):
        return bool(_json_or_text(str(value)) == _json_or_text(str(pattern)))
    return _normalized(str(value)) == _normalized(str(pattern))


def _has_perfect_matching(items: list[Any], patterns: list[Any]) -> bool:
    """Gives each pattern an item of its own, by augmenting paths."""
    fitting = [[index for index, item in enumerate(items) if fits(item, pattern)] for pattern in patterns]
    taken: dict[int, int] = {}

    def assign(pattern: int, tried: set[int]) -> bool:
        for index in sorted(fitting[pattern], key=taken.__contains__):
            if index not in tried:
                tried.add(index)
                if index not in taken or assign(taken[index], tried):
                    taken[index] = pattern
                    return True
        return False

    return all(assign(pattern, set()) for pattern in range(len(patterns)))


async def _why_check_fails(check: checks.SingleCheck, task: Task, page: PageState, answer: str | None) -> str | None:
    match check:
        case checks.AnswerCheck():
            return why_wrong(check, answer, task.instruction)
        case checks.UrlCheck():
            return page.doubts.page or _error_page(page) or _why_not_at(check, page)
        case checks.TextCheck():
            return await _why_not_shown(check, page)
        case checks.StorageCheck():
            return page.doubts.page or await _why_not_stored(check, page)
        case checks.RequestCheck():
            return _why_not_sent(check, page)
        case checks.ScriptCheck():
            is_truthy = await page.is_truthy(check.expression)  # first, since a broken one is no failure
            return page.doubts.whole or (None if is_truthy else "its expression is not truthy")


def _error_page(page: PageState) -> str | None:
    """Any address can be opened, and nothing is on a page that does not exist."""
    return f"the page answered with status {page.status}" if page.status >= 400 else None


def _why_not_at(check: checks.UrlCheck, page: PageState) -> str | None:
    return None if is_at(page.url, check, page.start_url) else f"the address is {page.url:.200}"


async def _why_not_shown(check: checks.TextCheck, page: PageState) -> str | None:
    if check.at and not await page.open(urljoin(page.start_url, check.at)):
        return f"{check.at} cannot be opened"
    wants_presence = check.match == "contains" and not check.expression
    if doubt := page.doubts.shown if wants_presence else page.doubts.whole:
        return doubt
    # An error page lacks every text, but for that of its own address. Only the task may ask for one.
    proves_nothing = check.match == "absent" or shows(unquote_plus(page.url), check.text)
    if proves_nothing and not check.at and (error := _error_page(page)):
        return error
    value = await page.evaluate(check.expression) if check.expression else page.text
    if value is None:
        return "its expression has no value"
    text = value if isinstance(value, str) else json.dumps(value)
    if check.match == "exact":
        return None if _normalized(text) == _normalized(check.text) else f"the text is {text!r:.200}"
    if shows(text, check.text):
        return _only_as_fallback(text, check.text, page.doubts) if check.match == "contains" else "the text is there"
    return None if check.match == "absent" else "the text is not there"


def _only_as_fallback(text: str, wanted: str, doubts: Doubts) -> str | None:
    """A page whose data is missed may say so in words of its own, such as "No results"."""
    sure = "\n".join(line for line in text.splitlines() if line not in doubts.fallback)
    return None if shows(sure, wanted) else doubts.whole


async def _why_not_stored(check: checks.StorageCheck, page: PageState) -> str | None:
    try:
        text = await page.stored(check.area, check.key)
    except LookupError:
        return "no tab is on the start site"
    if fits(text, check.value) or (text is not None and fits(_json_or_text(text), check.value)):
        return None
    return "nothing is stored under that key" if text is None else "another value is stored under that key"


def _why_not_sent(check: checks.RequestCheck, page: PageState) -> str | None:
    """A request counts only if the site took it."""
    sent = [request for request in page.requests if _is_request(request, check, page.start_url)]
    if any(request.fate == "answered" and request.status < 400 for request in sent):
        return None
    if sent:
        return sent[-1].describe()
    any_fields = check.model_copy(update={"fields": {}})
    similar = [request for request in page.requests if _is_request(request, any_fields, page.start_url)]
    if not similar:
        return "no such request was sent"
    return f"it was sent, but not with the expected {', '.join(_unmet_fields(similar[-1], check))}"


def _is_request(sent: SentRequest, check: checks.RequestCheck, start_url: str) -> bool:
    return (
        sent.method == check.method.upper()
        and is_at(sent.url, checks.UrlCheck(url=check.url), start_url)
        and not _unmet_fields(sent, check)
    )


def _unmet_fields(sent: SentRequest, check: checks.RequestCheck) -> list[str]:
    fields = {(name, _normalized(value)) for name, value in sent.fields}
    return [name for name, value in check.fields.items() if (name, _normalized(value)) not in fields]


def _opens_page(check: checks.SingleCheck) -> bool:
    return isinstance(check, checks.TextCheck) and check.at is not None


def _normalized(text: str) -> str:
    return " ".join(text.casefold().split())


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
