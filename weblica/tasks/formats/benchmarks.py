"""Reads the rows of published benchmarks.

WebGym, WebVoyager and Online-Mind2Web are on live sites, and only a judge can score them. WARC-Bench is on web archives
and has checks. A WebArena task gets checks only if all of its evaluation can be checked, and a rubric otherwise.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from weblica.core.checks import AnswerCheck, AnyCheck, Check, ScriptCheck, SingleCheck, TextCheck, UrlCheck
from weblica.core.io.documents import map_texts
from weblica.core.task import FactGroup, Task
from weblica.tasks.answers import expectation_problem
from weblica.tasks.formats.fields import Row, difficulty, live_task, text, texts
from weblica.tasks.placeholders import HostedSites

_PRINTED_ZONE = re.compile(r"GMT[+-]\d{4} \((.+?)(?: Standard| Daylight| Summer)? Time\)")
_ZONES = {
    "Coordinated Universal": "UTC",
    "Pacific": "America/Los_Angeles",
    "Mountain": "America/Denver",
    "Central": "America/Chicago",
    "Eastern": "America/New_York",
    "British": "Europe/London",
    "Greenwich Mean": "Europe/London",
    "Central European": "Europe/Berlin",
    "India": "Asia/Kolkata",
    "China": "Asia/Shanghai",
    "Japan": "Asia/Tokyo",
}

_OR = " |OR| "
_AND = " |AND| "
_WHOLE_PAGE = "document.documentElement.outerHTML + document.documentElement.textContent"
"""WebArena searches the page's source with its entities undone."""


def webgym_task(row: Row) -> Task:
    rubric = _webgym_rubric(row.get("evaluator_reference"))
    return live_task(
        row.get("task_id"),
        row.get("task_name"),
        row.get("website"),
        rubric=rubric,
        difficulty=None if rubric else difficulty(row.get("difficulty")),
        reference=text(row.get("definite_answer")),
        domain=text(row.get("domain")),
        subdomain=text(row.get("subdomain")),
        source="webgym",
    )


def webvoyager_task(row: Row, golden: Mapping[str, str]) -> Task:
    reference = golden.get(text(row.get("id")) or "")
    return live_task(row.get("id"), row.get("ques"), row.get("web"), reference=reference, source="webvoyager")


def is_webvoyager_answers(row: Any) -> bool:
    sites = row.values() if isinstance(row, dict) else ()
    return bool(sites) and all(isinstance(site, dict) and isinstance(site.get("answers"), list) for site in sites)


def golden_answers(row: Row) -> dict[str, str]:
    """WebVoyager's "golden" answers by task id. Its others are only possible, so a judge must not insist on them."""
    golden = {}
    for name, site in row.items():
        for answer in site["answers"]:
            is_golden = isinstance(answer, dict) and str(answer.get("type")).strip().lower() == "golden"
            if is_golden and (reference := text(answer.get("ans"))):
                golden[f"{name}--{answer.get('id')}"] = reference
    return golden


def mind2web_task(row: Row) -> Task:
    return live_task(
        row.get("task_id"),
        row.get("confirmed_task"),
        row.get("website"),
        difficulty=difficulty(row.get("level")),
        source="online-mind2web",
    )


def _webgym_rubric(given: Any) -> list[dict[str, Any]]:
    """WebGym's fact groups. In older rows each item is one fact, and a row from a table has them as JSON text."""
    if isinstance(given, str) and given.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    groups = []
    for number, item in enumerate(given if isinstance(given, list) else [given], 1):
        group = item if isinstance(item, dict) else {"description": item}
        description = text(group.get("description"))
        facts = texts(group.get("facts"))
        if facts:
            groups.append({"id": text(group.get("id")) or number, "description": description or "", "facts": facts})
        elif description:
            groups.append({"id": text(group.get("id")) or number, "facts": [description]})
    return groups


def warcbench_task(row: Row) -> Task:
    """The task of one row. Its snapshot is the archive's path as the row has it, for the caller to resolve."""
    env = row["env"]
    evaluation = row.get("eval") or {}
    archive = text(env.get("data_path"))
    if not archive:
        raise ValueError("it names no archive")
    scripts = texts([each["script"] for each in evaluation.get("evaluate_scripts") or ()])
    checks = tuple(filter(None, (_warcbench_check(evaluation.get("eval_type"), script) for script in scripts)))
    # A check that compares a date as the browser prints it holds only in its author's time zone.
    zones = {_ZONES.get(name) for script in scripts for name in _PRINTED_ZONE.findall(script)}
    can_hold = None not in zones and len(zones) < 2 and not expectation_problem(checks)
    return live_task(
        row.get("task_id"),
        row.get("goal"),
        env.get("start_url"),
        snapshot=archive.replace("\\", "/"),
        clock=_warcbench_clock(env.get("timestamp")),
        timezone=zones.pop() if len(zones) == 1 else None,
        checks=checks if can_hold else (),
        source="warc-bench",
    )


def _warcbench_check(kind: Any, script: str) -> Check | None:
    match kind:
        case "js_matcher":
            is_function = re.match(r"function\s*\(|\(\s*\)\s*=>", script)  # Playwright calls those
            return ScriptCheck(expression=f"({script.rstrip(';')}\n)()" if is_function else script)
        case "string_matcher":
            return AnswerCheck(type="exact", expected=script)
        case "json_matcher":
            return AnswerCheck(type="json", expected=script)
        case "url_matcher":
            return UrlCheck(url=script, match="exact")
    return None


def _warcbench_clock(stamp: Any) -> datetime | None:
    if not stamp:
        return None
    parts = stamp if isinstance(stamp, dict) else {"seconds": stamp}
    try:
        since = timedelta(seconds=float(parts.get("seconds") or 0) + float(parts.get("nanos") or 0) / 1e9)
        return datetime.fromtimestamp(0, UTC) + since if since else None
    except (ValueError, OverflowError):
        raise ValueError("its timestamp is not a time in seconds") from None


def webarena_task(given: Row, sites: HostedSites) -> Task:
    row = given | {name: map_texts(given.get(name), sites.fill) for name in ("intent", "start_url", "eval")}
    start, *tabs = (text(row["start_url"]) or "").split(_AND)
    intent = text(row["intent"])
    if not intent:
        raise ValueError("it has no instruction")

    # An episode starts on one tab, and has no home page that lists the sites.
    more = [f"The open tabs are: {' , '.join([start, *tabs])}"] if tabs else []
    if len(row.get("sites") or ()) > 1:
        more += [f"The {name} site is at {sites.address(name.upper())}" for name in row["sites"]]
    scoring = _webarena_scoring(intent, row["eval"] or {})
    return live_task(row.get("task_id"), "\n".join([intent, *more]), start, source="webarena", **scoring)


def _webarena_scoring(intent: str, evaluation: Row) -> Row:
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
    shown = [page["required_contents"] for page in pages if not _is_call(page.get("locator"))]
    facts += [f"What the agent made or changed has {_quoted(item)}" for contents in shown for item in _items(contents)]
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
    return not acts and bool(_items(page["required_contents"])) and _is_literal(page["required_contents"])


def _is_call(value: Any) -> bool:
    return (text(value) or "").startswith("func:")


def _items(wanted: Row) -> list[str]:
    return [item for value in wanted.values() for item in texts(value)]


def _options(value: Any) -> list[str]:
    return texts((text(value) or "").split(_OR))


def _quoted(item: str) -> str:
    return " or ".join(f'"{option}"' for option in _options(item))


def _either(checks: Sequence[SingleCheck]) -> Check:
    return checks[0] if len(checks) == 1 else AnyCheck(of=tuple(checks))
