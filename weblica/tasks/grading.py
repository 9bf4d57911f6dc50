"""Grades an episode by its task's checks. Each `why_...` function returns why a check fails, or None if it holds.

A check on the page fails while the cache has doubts about that page, so that no miss is rewarded. Answers are compared
in `weblica.tasks.answers`.
"""

import json
from collections.abc import Sequence
from typing import Any, Protocol
from urllib.parse import parse_qsl, unquote_plus, unquote_to_bytes, urljoin, urlsplit

from weblica.core import checks
from weblica.core.flow import shows
from weblica.core.task import Task
from weblica.core.traffic import Doubts, SentRequest
from weblica.core.urls import host_of, without_login
from weblica.http.charset import form_text
from weblica.http.spellings import to_bytes
from weblica.tasks.answers import why_wrong


class PageState(Protocol):
    """What the checks can see of the browser at the end of an episode."""

    start_url: str
    url: str
    text: str
    requests: Sequence[SentRequest]
    status: int
    """The HTTP status of the page on the screen, or 0 if it is not known."""
    doubts: Doubts

    async def evaluate(self, expression: str) -> Any:
        """The value of a JavaScript expression as JSON, or None if it fails."""

    async def is_truthy(self, expression: str) -> bool: ...

    async def stored(self, area: str, key: str) -> str | None:
        """An item of the start site's web storage. Raises LookupError if no tab is on that site."""

    async def open(self, url: str) -> bool:
        """Goes to a page. Returns False if the snapshot lacks it, or a guard refuses it."""


async def why_unmet(task: Task, page: PageState, answer: str | None) -> str | None:
    """A sentence on the first check that does not hold, or None if all do.

    Checks that open another page come last, so that the others see the final one.
    """
    for number, check in sorted(enumerate(task.checks, 1), key=lambda numbered: opens_page(numbered[1])):
        reasons = []
        for single in checks.singles((check,)):
            reason = await _why_check_fails(single, task, page, answer)
            if not reason:
                break  # one alternative of an `any` check is enough
            reasons.append(f"{single.kind}: {reason}" if isinstance(check, checks.AnyCheck) else reason)
        else:
            return f"Check {number} ({check.kind}) does not hold: {'; '.join(reasons)}."
    return None


def is_at(url: str, check: checks.UrlCheck, start_url: str, charset: str = "utf-8") -> bool:
    """Whether `url` is the address that the check asks for. Query fields that the check does not name are ignored."""
    goal = urljoin(start_url, check.url)
    if check.match == "exact":
        return without_login(url) == without_login(goal)
    path, query, fragment = _url_parts(url, charset)
    goal_path, goal_query, goal_fragment = _url_parts(goal, charset)
    return (
        host_of(url) == host_of(goal)
        and (path == goal_path or (check.match == "within" and path.startswith(goal_path + "/")))
        and {(name, value) for name, value in query if name in dict(goal_query)} == goal_query
        and goal_fragment in ("", fragment)
    )


def _url_parts(url: str, charset: str) -> tuple[str, set[tuple[str, str]], str]:
    """The path, the query's fields and the fragment, in the form in which they are compared."""
    parts = urlsplit(url)
    path = _unquoted(parts.path, charset).removesuffix("index.html").rstrip("/")
    pairs = parse_qsl(parts.query, keep_blank_values=True, errors="surrogateescape")
    query = {
        (form_text(to_bytes(name), charset), _normalized(form_text(to_bytes(value), charset))) for name, value in pairs
    }
    return path, query, _unquoted(parts.fragment, charset)


def _unquoted(text: str, charset: str) -> str:
    return form_text(unquote_to_bytes(to_bytes(text)), charset)


def sent_fields(sent: SentRequest, charset: str) -> list[tuple[str, str]]:
    """The request's fields as text, for a page in this charset."""
    return [(_unquoted(name, charset), _unquoted(value, charset)) for name, value in sent.fields]


def fits(value: Any, pattern: Any) -> bool:
    """Whether stored JSON matches a `StorageCheck`'s value: objects by the pattern's keys, lists in any order."""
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
    """Whether each pattern fits an item of its own: bipartite matching, by augmenting paths."""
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


async def _why_check_fails(
    check: checks.SingleCheck | checks.NothingElseCheck, task: Task, page: PageState, answer: str | None
) -> str | None:
    match check:
        case checks.AnswerCheck():
            return why_wrong(check, answer, task.instruction)
        case checks.UrlCheck():
            return page.doubts.page or _error_page(page) or _why_not_at(check, page, await _charset(page))
        case checks.TextCheck():
            return await _why_not_shown(check, page)
        case checks.StorageCheck():
            return page.doubts.page or await _why_not_stored(check, page)
        case checks.RequestCheck():
            return _why_not_sent(check, page, await _charset(page))
        case checks.NothingElseCheck():
            return _why_not_alone(check, task, page, await _charset(page))
        case checks.ScriptCheck():
            is_truthy = await page.is_truthy(check.expression)  # before the doubts, so that a broken script raises
            return page.doubts.whole or (None if is_truthy else "its expression is not truthy")


async def _charset(page: PageState) -> str:
    return str(await page.evaluate("document.characterSet"))


def _error_page(page: PageState) -> str | None:
    """Why an error page does not count. An agent can open any address, also one that the site lacks."""
    return f"the page answered with status {page.status}" if page.status >= 400 else None


def _why_not_at(check: checks.UrlCheck, page: PageState, charset: str) -> str | None:
    return None if is_at(page.url, check, page.start_url, charset) else f"the address is {page.url:.200}"


async def _why_not_shown(check: checks.TextCheck, page: PageState) -> str | None:
    if check.at and not await page.open(urljoin(page.start_url, check.at)):
        return f"{check.at} cannot be opened"
    wants_presence = check.match == "contains" and not check.expression
    doubt = page.doubts.shown if wants_presence else page.doubts.whole
    if doubt:
        return doubt
    # An error page lacks nearly every text, and may repeat its own address. It counts only if the check opened it.
    proves_nothing = check.match == "absent" or shows(unquote_plus(page.url), check.text)
    if proves_nothing and not check.at and _error_page(page):
        return _error_page(page)
    value = await page.evaluate(check.expression) if check.expression else page.text
    if value is None:
        return "its expression has no value"
    text = value if isinstance(value, str) else json.dumps(value)
    if check.match == "exact":
        return None if _normalized(text) == _normalized(check.text) else f"the text is {text!r:.200}"
    if check.match == "absent":
        return "the text is there" if shows(text, check.text) else None
    if not shows(text, check.text):
        return "the text is not there"
    # A page whose data was missed may show a text of its own instead, such as "No results". That one proves nothing.
    trusted = "\n".join(line for line in text.splitlines() if line not in page.doubts.fallback)
    return None if shows(trusted, check.text) else page.doubts.whole


async def _why_not_stored(check: checks.StorageCheck, page: PageState) -> str | None:
    try:
        text = await page.stored(check.area, check.key)
    except LookupError:
        return "no tab is on the start site"
    if fits(text, check.value) or (text is not None and fits(_json_or_text(text), check.value)):
        return None
    if text is None:
        return "nothing is stored under that key"
    stored, wanted = _json_or_text(text), check.value
    if isinstance(stored, dict) and isinstance(wanted, dict):
        differing = [name for name, value in wanted.items() if not fits(stored.get(name), value)]
        return f"another value is stored under that key, in {', '.join(differing):.200}"
    return "another value is stored under that key"


def _why_not_sent(check: checks.RequestCheck, page: PageState, charset: str) -> str | None:
    """A request counts only if the site accepted it, or a recording made in this very state did."""
    similar = [request for request in page.requests if _is_to_endpoint(request, check, page.start_url, charset)]
    similar = [request for request in similar if not _is_shown_again(request, check)]
    sent = [request for request in similar if not _unmet_fields(request, check, charset)]
    if accepted := sum(request.is_accepted for request in sent):
        made = sum(request.may_have_effect for request in sent)  # the site might have accepted one that was missed
        times = "once" if made == 1 else f"{made} times"
        return None if check.count is None or check.count == accepted == made else f"it was sent {times}"
    if sent:
        return sent[-1].describe()
    if not similar:
        return "no such request was sent"
    return f"it was sent, but not with the expected {', '.join(_unmet_fields(similar[-1], check, charset))}"


def _why_not_alone(check: checks.NothingElseCheck, task: Task, page: PageState, charset: str) -> str | None:
    """Each `request` check accounts for as many writes as its `count`, or for one."""

    def is_like(sent: SentRequest, pattern: checks.RequestPattern) -> bool:
        return _is_to_endpoint(sent, pattern, page.start_url, charset) and not _unmet_fields(sent, pattern, charset)

    def is_refused(sent: SentRequest) -> bool:
        forms = (each for each in checks.singles(task.checks) if isinstance(each, checks.RequestCheck))
        return any(
            _is_shown_again(sent, each) and _is_to_endpoint(sent, each, page.start_url, charset) for each in forms
        )

    writes = [sent for sent in page.requests if sent.writes and sent.may_have_effect and not is_refused(sent)]
    asked_for: set[int] = set()
    for asked in task.checks:
        named = (single for single in checks.singles((asked,)) if isinstance(single, checks.RequestCheck))
        made = (
            [place for place, sent in enumerate(writes) if is_like(sent, each)][: each.count or 1] for each in named
        )
        asked_for.update(next(filter(None, made), ()))
    others = (sent for place, sent in enumerate(writes) if place not in asked_for)
    other = next((sent for sent in others if not any(is_like(sent, pattern) for pattern in check.allow)), None)
    return f"{other.method} {other.url:.200} was sent, which the task does not ask for" if other else None


def _is_shown_again(sent: SentRequest, check: checks.RequestCheck) -> bool:
    """Whether the site has answered a form with a page, as it does to point out a mistake."""
    return check.redirects and sent.kind == "page" and sent.fate == "answered" and sent.status == 200


def _is_to_endpoint(sent: SentRequest, check: checks.RequestPattern, start_url: str, charset: str) -> bool:
    return sent.method == check.method.upper() and is_at(sent.url, checks.UrlCheck(url=check.url), start_url, charset)


def _unmet_fields(sent: SentRequest, check: checks.RequestPattern, charset: str) -> list[str]:
    fields = {(name, _normalized(value)) for name, value in sent_fields(sent, charset)}
    return [name for name, value in check.fields.items() if (name, _normalized(value)) not in fields]


def opens_page(check: checks.Check) -> bool:
    return any(isinstance(single, checks.TextCheck) and single.at is not None for single in checks.singles((check,)))


def _normalized(text: str) -> str:
    return " ".join(text.casefold().split())


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
