"""`weblica audit`: plays the same episodes on a snapshot and on its app, counts where they part, and writes a page."""

import shlex
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

from weblica.core.actions import action_json
from weblica.core.errors import EnvError, InputError
from weblica.core.exchange import Request
from weblica.core.io.files import StrPath
from weblica.core.parallel import each
from weblica.core.password_entry import PASSWORD_VARIABLE
from weblica.core.progress import Progress, quiet
from weblica.env.apps.on_app import NoInstance
from weblica.env.apps.screens import Change
from weblica.env.blocking import blocking
from weblica.env.make import Options, app_behind, checked_options, for_snapshots, live_config
from weblica.env.runtime import Runtime, cores
from weblica.env.web.password_fields import aimed_entries
from weblica.env.web.resources import Resources
from weblica.http.fields import general_name
from weblica.http.kinds import template_of
from weblica.http.rules import Rules
from weblica.recorder.audit.episode import Auditor, Disagreement, Outcome
from weblica.recorder.audit.plans import lacks_password, task_plans, visitor_plans
from weblica.report.audit import WrongScreen, write_audit_page
from weblica.report.pages import page_path
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.library.library import name_of
from weblica.snapshots.redaction import Given, Mask
from weblica.tasks.files import load_tasks

EPISODES = 30
STEPS = 10


@dataclass
class Audit:
    """What an audit found. An episode ends at its first miss or wrong screen."""

    ok: bool
    """No screen was wrong, and the app never failed."""
    episodes: int
    steps: int
    missed: int
    wrong: int
    errors: list[str]
    """Why the episodes that count for nothing broke off."""
    wrong_screens: list[dict[str, Any]]
    misses: list[dict[str, Any]]
    """The kinds of request that were missed, the commonest first."""
    notes: list[str]
    report: str


async def audit_async(
    snapshot: StrPath,
    output: StrPath | None = None,
    *,
    tasks: StrPath | None = None,
    episodes: int | None = None,
    steps: int = STEPS,
    seed: int = 0,
    progress: Progress = quiet,
    **given: Unpack[Options],
) -> Audit:
    """Plays `episodes` visitors of up to `steps` steps, or else the solutions of `tasks`, on both sides.

    `app` or `reset` names the app, as for `make`. The page goes to `output`. The snapshot is left as it is.
    """
    options = checked_options(given)
    if (episodes is not None and episodes < 1) or steps < 1:
        raise InputError("The numbers of episodes and of steps must be at least 1.")
    with Snapshot(find_snapshot(snapshot)) as opened:
        if not (app := app_behind(opened.path, options)):
            raise InputError("An audit needs the app. Give its command with --app, or with --reset.")
        name = name_of(opened.path, preferred=str(snapshot))
        page = page_path(output, f"{name}-audit")
        notes = []
        if tasks is not None:
            plans = task_plans(opened, load_tasks(tasks), episodes, seed, for_snapshots(options))
        else:
            plans = visitor_plans(opened, episodes or EPISODES, steps, seed, options)
            if lacks_password(opened):
                notes.append(f"No visitor was signed in. Set {PASSWORD_VARIABLE} to audit those states too.")
        upstream = live_config(opened.manifest.start_url, options).upstream
        plans = [replace(plan, config=replace(plan.config, upstream=upstream)) for plan in plans]
        rules, is_private = opened.rules, not opened.manifest.redacted

    outcomes: dict[int, Outcome] = {}
    errors: list[str] = []
    async with Resources() as resources, Runtime.shared():
        auditor = Auditor(app, resources.pool(plans[0].config.channel.start_url, app.config))

        async def play(number: int) -> None:
            try:
                outcomes[number] = await auditor.play(plans[number])
            except EnvError as error:
                if (
                    isinstance(error, NoInstance) and not outcomes
                ):  # the command is at fault, and the other episodes would fail alike
                    raise
                errors.append(str(error))
            wrong = sum(bool(outcome.disagreement) for outcome in outcomes.values())
            progress(f"{len(outcomes) + len(errors)} of {len(plans)} episodes, {wrong} with a wrong screen")

        progress("Starting the app")
        await each(range(len(plans)), play, min(cores(), app.config.instances) if app.config.runs_in_parallel else 1)

    typed = (entry.text for plan in plans for action in plan.actions for entry in aimed_entries(action))
    mask = Mask(Given.of(options), Given(passwords=tuple(typed)))
    played = dict(sorted(outcomes.items()))
    wrong = [
        _wrong_screen(number, outcome, found, rules, f"weblica rules {shlex.quote(str(snapshot))} --withdraw", mask)
        for number, outcome in played.items()
        if (found := outcome.disagreement)
    ]
    result = Audit(
        ok=not wrong and not errors,
        episodes=len(played),
        steps=sum(outcome.steps for outcome in played.values()),
        missed=sum(bool(outcome.miss) for outcome in played.values()),
        wrong=len(wrong),
        errors=mask.json(errors),
        wrong_screens=[screen.facts for screen in wrong],
        misses=mask.json(_kinds_of_misses(played)),
        notes=notes,
        report=str(page),
    )
    # The app's screens are not redacted.
    write_audit_page(page, name, vars(result), wrong, private=is_private or bool(wrong))
    return result


def _wrong_screen(
    number: int, outcome: Outcome, found: Disagreement, rules: Rules, command: str, mask: Mask
) -> WrongScreen:
    facts = {
        "episode": number + 1,
        "start": outcome.plan.title,
        "step": len(outcome.actions),
        "url": found.replayed.url,
        "difference": found.real_words.difference(found.replayed_words),
        "actions": [action_json(action) for action in outcome.actions],
        "rests_on": [
            {"id": name, "says": says, "withdraw": f"{command} {name}"}
            for name, says in _suspects(found, rules).items()
        ],
    }
    changes = [Change(*map(mask.text, change)) for change in found.real_words.changes(found.replayed_words)]
    return WrongScreen(mask.json(facts), found.real.screenshot, found.replayed.screenshot, changes)


def _suspects(found: Disagreement, rules: Rules) -> dict[str, str]:
    """By id, the findings, rules and grown visits by which the screen's responses were served."""
    used = {name for caveat in found.inexact for name in caveat.get("findings", ())}
    suspects = {finding.id: finding.describe() for _, finding in rules.findings.each() if finding.id in used}
    for caveat in found.inexact:
        fields = {name for each in caveat["differences"] for name in (each["field"], general_name(each["field"]))}
        for rule in rules.covering(Request(caveat["method"], caveat["url"])):
            if rule.field in fields:
                suspects[rule.id] = f"In {rule.endpoint}, {rule.field} is treated as {rule.treat}."
    return suspects | {name: f"The visit {name} was made on the app, after the recording." for name in found.visits}


def _kinds_of_misses(outcomes: Mapping[int, Outcome]) -> list[dict[str, Any]]:
    misses = [outcome.miss for outcome in outcomes.values() if outcome.miss]
    kinds = Counter((miss["method"], template_of(miss["url"]), miss["reason"]) for miss in misses)
    examples = {(miss["method"], template_of(miss["url"]), miss["reason"]): miss["url"] for miss in misses}
    return [
        {"count": count, "method": kind[0], "url": examples[kind], "reason": kind[2]}
        for kind, count in kinds.most_common()
    ]


audit = blocking(audit_async)
