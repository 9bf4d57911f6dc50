"""The sets on live sites that only a judge can score: WebGym, WebVoyager and Online-Mind2Web."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from weblica.core.task import Task
from weblica.tasks.formats.fields import Row, difficulty, live_task, text, texts


def webgym_task(row: Row) -> Task:
    rubric = _rubric(row.get("evaluator_reference"))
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


def _rubric(given: Any) -> list[dict[str, Any]]:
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
