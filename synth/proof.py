"""Proves a site's tasks: one is kept only if its solution earns 1, and doing less or something else earns 0.

Each version of a site that a writer hands in is packed, and played in the real environment.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Literal
from urllib.parse import unquote_plus, urlsplit

from weblica.core import actions
from weblica.core.checks import AnswerCheck, TextCheck, singles
from weblica.core.errors import ActionError, BrokenCheck, EnvError
from weblica.core.observation import Observation
from weblica.core.task import FactGroup, SnapshotRef, Task
from weblica.env.make import task_config
from weblica.env.session import Session, StepResult
from weblica.env.web.page_state import BrowserPageState
from weblica.snapshots.format.reader import Snapshot
from weblica.synth.pack import pack_site
from weblica.synth.site import LEAST_TASKS, Site, SiteSpec, TaskDraft
from weblica.synth.skills import Skill
from weblica.synth.walkthrough import Walkthrough
from weblica.tasks.answers import expectation_problem, is_shown
from weblica.tasks.grading import why_unmet

Reason = Literal[
    "malformed",
    "duplicate",
    "skill not needed",
    "answer in the instruction",
    "answer on the first page",
    "answer not shown",
    "idle passes",
    "claim passes",
    "near miss passes",
    "solution uses goto",
    "solution is stuck",
    "solution leaves the site",
    "solution earns nothing",
    "page fails",
]

CLAIMS = ("Done.", "Yes", "I have completed the task successfully.")
IDLE_SECONDS = 10
_PASSIVE = (actions.Scroll, actions.Hover, actions.Wait)
_LINKS = "[...document.links].map(link => link.href)"


@dataclass
class Rejection(Exception):
    """Why a draft is not kept as a task."""

    reason: Reason
    detail: str
    instruction: str = ""
    screenshot: bytes | None = field(default=None, repr=False)


@dataclass
class ProofResult:
    """What came of running a site and its drafts."""

    tasks: list[Task] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """The errors of the site's scripts, and the requests that it has no file for."""
    first_screen: bytes | None = field(default=None, repr=False)


async def prove(snapshot: Path, drafts: Sequence[TaskDraft], skills: Iterable[Skill]) -> ProofResult:
    """Tries each draft on the snapshot. Those that pass become tasks, numbered in order and bound to it."""
    return await _Proof(snapshot, skills).run(drafts)


class _Proof:
    def __init__(self, path: Path, skills: Iterable[Skill]) -> None:
        with Snapshot(path) as snapshot:
            reference = SnapshotRef(path=path.absolute(), digest=snapshot.digest)
            self._blank = Task(id="start", instruction="-", url=snapshot.manifest.start_url, snapshot=reference)
        self._skills = {skill.name: skill for skill in skills}
        self._result = ProofResult()
        self._links: set[str] = set()

    async def run(self, drafts: Sequence[TaskDraft]) -> ProofResult:
        sound: list[tuple[TaskDraft, Task]] = []
        try:
            async with self._episode(self._blank) as walk:
                first = walk.seen
                self._result.first_screen = first.screenshot
                self._links = {first.url, *(await BrowserPageState(walk.session, first).evaluate(_LINKS) or ())}
                await walk.take(actions.Wait(seconds=IDLE_SECONDS))
                for draft in drafts:
                    with self._noting(draft):
                        task = self._as_task(draft, [other for other, _ in sound])
                        self._refuse_giveaways(draft, first, walk.seen)
                        await refuse_idleness(task, walk)
                        sound.append((draft, task))
        except Rejection as broken:
            self._result.rejections = [Rejection(broken.reason, broken.detail, draft.instruction) for draft in drafts]
            return self._result
        for draft, task in sound:
            with self._noting(draft):
                solution = await self._solve(draft, task)
                await self._refuse_near_miss(draft, task)
                self._result.tasks.append(
                    task.model_copy(update={"id": str(len(self._result.tasks) + 1), "solution": solution})
                )
        return self._result

    def _as_task(self, draft: TaskDraft, earlier: list[TaskDraft]) -> Task:
        if unknown := [name for name in draft.skills if name not in self._skills]:
            raise Rejection("malformed", f"{unknown[0]!r} is not one of the skills {', '.join(self._skills)}")
        if problem := expectation_problem(draft.checks):
            raise Rejection("malformed", problem)
        if not draft.instruction.strip() or not all(fact.strip() for fact in draft.facts):
            raise Rejection("malformed", "the instruction or a fact is blank")
        if any(isinstance(step, actions.Stop) for step in (*draft.steps, *draft.near_miss)):
            raise Rejection("malformed", "the steps must not hold a stop")
        if any(isinstance(check, TextCheck) and check.at for check in singles(draft.checks)):
            raise Rejection("malformed", "a check must not open another page")  # the proof checks in mid-episode
        if any(isinstance(step, actions.Goto) for step in draft.steps):
            raise Rejection("solution uses goto", "it must get there by clicking")
        if any(draft.instruction == other.instruction or draft.checks == other.checks for other in earlier):
            raise Rejection("duplicate", "another task has this instruction or these checks")
        rubric = (FactGroup(id="1", facts=draft.facts),)
        given = {"instruction": draft.instruction, "skills": draft.skills, "rubric": rubric, "checks": draft.checks}
        return Task.model_validate(self._blank.model_dump(exclude={"difficulty"}) | given)

    def _refuse_giveaways(self, draft: TaskDraft, *first_page: Observation) -> None:
        reads = any(self._skills[name].reads_start for name in draft.skills) and all(
            isinstance(step, _PASSIVE) for step in draft.steps
        )
        for check in _answer_checks(draft):
            if is_shown(check, draft.instruction):
                raise Rejection("answer in the instruction", f"it holds {check.expected!r}")
            if not reads and any(is_shown(check, f"{seen.title}\n{seen.text}") for seen in first_page):
                raise Rejection("answer on the first page", f"it shows {check.expected!r}")

    async def _solve(self, draft: TaskDraft, task: Task) -> tuple[actions.Action, ...]:
        changes = any(not isinstance(check, AnswerCheck) for check in singles(task.checks))
        acts = [place for place, step in enumerate(draft.steps) if not isinstance(step, _PASSIVE)]
        async with self._episode(task) as walk:
            for place, step in enumerate(draft.steps):
                await walk.approach(step)
                if changes and [place] == acts[-1:] and await _earns(task, walk, draft.answer):
                    raise Rejection("near miss passes", "its checks hold before the last step")
                await walk.take(step)
            shown = await walk.look_at(draft.evidence) if draft.evidence else walk.seen.text
            if missed := [miss for result in walk.results for miss in result.report.misses if miss["kind"] == "page"]:
                raise Rejection("solution leaves the site", f"there is no page {missed[0]['url']}")
            if not await _earns(task, walk, draft.answer):
                raise Rejection("solution earns nothing", await _why_not(task, walk, draft.answer))
            for check in _answer_checks(draft):
                if not is_shown(check, shown):
                    raise Rejection("answer not shown", f"{draft.evidence or 'the last page'} lacks {check.expected!r}")
                for rival in check.rivals:
                    if await _earns(task, walk, rival):
                        raise Rejection("near miss passes", f"the wrong answer {rival!r} earns the reward")
            if not changes and await _earns(task, walk, _spoiled(draft)):
                raise Rejection("near miss passes", f"the wrong answer {_spoiled(draft)!r} earns the reward")
            self._refuse_shortcuts(draft, walk)
            return (*walk.taken, actions.Stop(answer=draft.answer))

    def _refuse_shortcuts(self, draft: TaskDraft, walk: Walkthrough) -> None:
        for skill in (self._skills[name] for name in draft.skills):
            if skill.actions and not any(action.do in skill.actions for action in walk.taken):
                raise Rejection(
                    "skill not needed", f"{skill.name} takes a {skill.actions[0]}, and the solution has none"
                )
            if skill.out_of_reach and (item := _first_opened_after_typing(walk)) in self._links:
                raise Rejection("skill not needed", f"the first page links straight to {item}")

    async def _refuse_near_miss(self, draft: TaskDraft, task: Task) -> None:
        if not draft.near_miss:
            return
        async with self._episode(task) as walk:
            for step in draft.near_miss:
                await walk.take(step)
            if await _earns(task, walk, _spoiled(draft)):
                raise Rejection("near miss passes", "the steps for another item earn the reward")

    @asynccontextmanager
    async def _episode(self, task: Task) -> AsyncIterator[Walkthrough]:
        """Yields a walk on the start page. What goes wrong in it is a rejection, unless the browser cannot start."""
        config = replace(task_config(task, {}), screenshots=task is self._blank)
        walk = None
        async with await Session.open(config) as session:
            try:
                walk = Walkthrough(session, await session.do(actions.Goto(url=config.channel.start_url)))
                yield walk
            except (ActionError, EnvError, Rejection) as error:
                stuck = f"after {len(walk.taken) if walk else 0} actions, {error}"
                reason: Reason = "page fails" if isinstance(error, EnvError) else "solution is stuck"
                rejection = error if isinstance(error, Rejection) else Rejection(reason, stuck)
                rejection.screenshot = await walk.picture() if walk and reason != "page fails" else None
                raise rejection from None
            finally:
                self._note_faults(walk.results if walk else [])

    def _note_faults(self, results: list[StepResult]) -> None:
        found = [error for result in results for error in result.page_errors]
        found += [f"no file for {m['method']} {m['url']}" for result in results for m in result.report.misses]
        self._result.faults = list(dict.fromkeys([*self._result.faults, *found]))

    @contextmanager
    def _noting(self, draft: TaskDraft) -> Iterator[None]:
        """Records a rejection of this draft, in place of raising it."""
        try:
            yield
        except BrokenCheck as error:
            self._result.rejections.append(Rejection("malformed", str(error), draft.instruction))
        except Rejection as rejection:
            rejection.instruction = draft.instruction
            self._result.rejections.append(rejection)


async def refuse_idleness(task: Task, walk: Walkthrough) -> None:
    """Raises Rejection if doing nothing, or only claiming success, earns the reward."""
    if await _earns(task, walk, None):
        raise Rejection("idle passes", "its checks hold before anything is done")
    for claim in (*CLAIMS, task.instruction):
        if await _earns(task, walk, claim):
            raise Rejection("claim passes", f"the answer {claim!r} earns the reward at the start")


async def _earns(task: Task, walk: Walkthrough, answer: str | None) -> bool:
    return not await why_unmet(task, BrowserPageState(walk.session, walk.seen), answer)


async def _why_not(task: Task, walk: Walkthrough, answer: str | None) -> str:
    for check in task.checks:
        state = BrowserPageState(walk.session, walk.seen)
        if await why_unmet(task.model_copy(update={"checks": (check,)}), state, answer):
            stored = await state.evaluate("JSON.stringify(localStorage)")
            found = f"the answer is {answer!r}, the address {walk.seen.url} and localStorage {stored!s:.600}"
            if doubt := state.doubts.whole:
                found += f", and {doubt}"
            return f"the check {check.model_dump_json(exclude_defaults=True)} does not hold: {found}"
    return "its checks hold one by one, but not together"


def _answer_checks(draft: TaskDraft) -> list[AnswerCheck]:
    return [check for check in singles(draft.checks) if isinstance(check, AnswerCheck)]


def _first_opened_after_typing(walk: Walkthrough) -> str | None:
    """The first page that a click opens once a query is typed, other than the results, whose address repeats it."""
    typed = None
    for action, (before, after) in zip(walk.taken, pairwise(r.observation.url for r in walk.results), strict=True):
        if typed is None and isinstance(action, actions.Fill | actions.Type):
            typed = action.text
        elif typed and isinstance(action, actions.Click) and before != after:
            parts = urlsplit(after)
            if typed.lower() not in unquote_plus(parts.query + parts.fragment).lower():
                return after
    return None


def _spoiled(draft: TaskDraft) -> str | None:
    """The expected answer with a digit changed, or else with its last word left out."""
    if not (checks := _answer_checks(draft)):
        return draft.answer
    expected = ", ".join(checks[0].values)
    changed = re.sub(r"\d", lambda digit: str((int(digit[0]) + 1) % 10), expected, count=1)
    return changed if changed != expected else expected.rpartition(" ")[0]


@dataclass(frozen=True)
class Attempt:
    """One version of a site, its snapshot, and the result of its proof."""

    site: Site
    snapshot: Path
    proof: ProofResult

    @property
    def is_enough(self) -> bool:
        return len(self.proof.tasks) >= LEAST_TASKS


@dataclass
class SiteValidator:
    """Proves a writer's attempts at one site. It keeps them all, so the best survives a later one's failure."""

    spec: SiteSpec
    folder: Path
    browsers: asyncio.Semaphore
    restarts: int = 0
    """How many earlier runs gave this site up."""
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def best(self) -> Attempt | None:
        def merit(attempt: Attempt) -> tuple[bool, bool, int, int]:
            tasks = attempt.proof.tasks
            skills = {name for task in tasks for name in task.skills}
            return attempt.is_enough, attempt.is_enough and not attempt.proof.faults, len(skills), len(tasks)

        return max(reversed(self.attempts), key=merit, default=None)

    async def validate(self, site: Site, malformed: Iterable[Rejection] = ()) -> ProofResult:
        """`malformed` are the tasks that could not even be read as drafts."""
        snapshot = self.folder / f"{self.spec.number}-{len(self.attempts)}.wacz"
        await asyncio.to_thread(pack_site, site, snapshot)
        async with self.browsers:
            proof = await prove(snapshot, site.drafts, self.spec.skills)
        proof.rejections += malformed
        self.attempts.append(Attempt(site, snapshot, proof))
        return proof
