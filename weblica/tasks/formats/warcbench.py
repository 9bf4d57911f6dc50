"""WARC-Bench: tasks on web archives, each with a check."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from weblica.core.checks import AnswerCheck, Check, ScriptCheck, UrlCheck
from weblica.core.task import Task
from weblica.tasks.answers import expectation_problem
from weblica.tasks.formats.fields import Row, live_task, text, texts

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


def warcbench_task(row: Row) -> Task:
    """The task of one row. Its snapshot is the archive's path as the row has it, for the caller to resolve."""
    env = row["env"]
    evaluation = row.get("eval") or {}
    archive = text(env.get("data_path"))
    if not archive:
        raise ValueError("it names no archive")
    scripts = texts([each["script"] for each in evaluation.get("evaluate_scripts") or ()])
    checks = tuple(filter(None, (_check(evaluation.get("eval_type"), script) for script in scripts)))
    # A check that compares a date as the browser prints it holds only in its author's time zone.
    zones = {_ZONES.get(name) for script in scripts for name in _PRINTED_ZONE.findall(script)}
    can_hold = None not in zones and len(zones) < 2 and not expectation_problem(checks)
    return live_task(
        row.get("task_id"),
        row.get("goal"),
        env.get("start_url"),
        snapshot=archive.replace("\\", "/"),
        clock=_clock(env.get("timestamp")),
        timezone=zones.pop() if len(zones) == 1 else None,
        checks=checks if can_hold else (),
        source="warc-bench",
    )


def _check(kind: Any, script: str) -> Check | None:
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


def _clock(stamp: Any) -> datetime | None:
    if not stamp:
        return None
    parts = stamp if isinstance(stamp, dict) else {"seconds": stamp}
    try:
        since = timedelta(seconds=float(parts.get("seconds") or 0) + float(parts.get("nanos") or 0) / 1e9)
        return datetime.fromtimestamp(0, UTC) + since if since else None
    except (ValueError, OverflowError):
        raise ValueError("its timestamp is not a time in seconds") from None
