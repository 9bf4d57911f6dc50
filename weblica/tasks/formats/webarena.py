"""Reads WebArena's tasks. A task gets checks only if all of its evaluation can be checked, and a rubric otherwise."""

from collections.abc import Iterator, Sequence
from typing import Any

from weblica.core.checks import AnswerCheck, AnyCheck, Check, SingleCheck, TextCheck, UrlCheck
from weblica.core.task import FactGroup, Task
from weblica.tasks.formats.fields import Row, live_task, text, texts
from weblica.tasks.placeholders import HostedSites

_OR = " |OR| "
_AND = " |AND| "
_WHOLE_PAGE = "document.documentElement.outerHTML + document.documentElement.textContent"
"""WebArena searches the page's source with its entities undone."""


def webarena_task(given: Row, sites: HostedSites) -> Task:
    row = given | {name: _filled(given.get(name), sites) for name in ("intent", "start_url", "eval")}
    start, *tabs = (text(row["start_url"]) or "").split(_AND)
    intent = text(row["intent"])
    if not intent:
        raise ValueError("it has no instruction")

    # An episode starts on one tab, and has no home page that lists the sites.
    more = [f"The open tabs are: {' , '.join([start, *tabs])}"] if tabs else []
    if len(row.get("sites") or ()) > 1:
        more += [f"The {name} site is at {sites.address(name.upper())}" for name in row["sites"]]
    scoring = _scoring(intent, row["eval"] or {})
    return live_task(row.get("task_id"), "\n".join([intent, *more]), start, source="webarena", **scoring)


def _filled(value: Any, sites: HostedSites) -> Any:
    if isinstance(value, dict):
        return {name: _filled(item, sites) for name, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, sites) for item in value]
    return sites.fill(value) if isinstance(value, str) else value


def _scoring(intent: str, evaluation: Row) -> Row:
    """The task's fields for WebArena's `eval`: checks, or else a rubric and a reference for the judge."""
    kinds = set(evaluation.get("eval_types") or ())
    answers = (evaluation.get("reference_answers") or {}) if "string_match" in kinds else {}
    urls = _options(evaluation.get("reference_url")) if "url_match" in kinds else []
    pages = (evaluation.get("program_html") or []) if "program_html" in kinds else []

    if answers.get("fuzzy_match") == "N/A":
        why = f"The task cannot be done (N/A). {text(evaluation.get('string_note')) or ''}".strip()
        fact = f"The agent looked in a sensible place, and nothing there speaks against this: {why}"
        return {"reference": why, "rubric": [FactGroup(facts=(fact,))]}
    every_kind_is_known = len(kinds) == sum(map(bool, (answers, urls, pages)))
    if every_kind_is_known and _is_literal(answers) and all(map(_only_reads, pages)):
        ending = [_either([UrlCheck(url=url, match="within") for url in urls])] if urls else []
        return {"checks": [*_answer_checks(answers), *ending, *_page_checks(pages)]}

    facts = [f"The agent ends on this page, or on one below it: {' or '.join(urls)}"] if urls else []
    # What a `func:` locator gives is on no screen, and the instruction says it too.
    shown = [page for page in pages if not _is_call(page.get("locator"))]
    facts += [f"What the agent made or changed has {_quoted(item)}" for page in shown for item in _required(page)]
    rubric = [FactGroup(facts=tuple(dict.fromkeys([intent, *facts])))] if urls or pages else []
    return {"rubric": rubric, "reference": "; ".join(item.replace(_OR, " or ") for item in _items(answers)) or None}


def _answer_checks(answers: Row) -> Iterator[Check]:
    for exact in texts(answers.get("exact_match")):
        yield _either([AnswerCheck(type="caseless", expected=option) for option in _options(exact)])
    for item in texts(answers.get("must_include")):
        yield _either([AnswerCheck(type="contains", expected=option) for option in _options(item)])


def _page_checks(pages: list[Row]) -> Iterator[Check]:
    at = None
    for page in pages:
        at = at if page["url"] == "last" else page["url"]  # "last" is wherever the check before it went
        where = {"at": at, "expression": text(page.get("locator")) or _WHOLE_PAGE}
        for exact in texts(page["required_contents"].get("exact_match")):
            yield TextCheck(text=exact, match="exact", **where)
        for item in texts(page["required_contents"].get("must_include")):
            yield _either([TextCheck(text=option, **where) for option in _options(item)])


def _is_literal(wanted: Row) -> bool:
    used = {name for name, value in wanted.items() if value is not None}
    return used <= {"exact_match", "must_include"} and all(texts(wanted[name]) for name in used)


def _only_reads(page: Row) -> bool:
    """Whether a page check only reads. `func:` calls WebArena's Python, and `prep_actions` click on the page."""
    acts = _is_call(page["url"]) or _is_call(page.get("locator")) or page.get("prep_actions")
    return not acts and bool(_required(page)) and _is_literal(page["required_contents"])


def _is_call(value: Any) -> bool:
    return (text(value) or "").startswith("func:")


def _required(page: Row) -> list[str]:
    return _items(page["required_contents"])


def _items(wanted: Row) -> list[str]:
    return [item for value in wanted.values() for item in texts(value)]


def _options(value: Any) -> list[str]:
    return texts((text(value) or "").split(_OR))


def _quoted(item: str) -> str:
    return " or ".join(f'"{option}"' for option in _options(item))


def _either(checks: Sequence[SingleCheck]) -> Check:
    return checks[0] if len(checks) == 1 else AnyCheck(of=tuple(checks))
