"""Makes tasks of a site's drafts. A draft must give nothing away and need its skills, and then pass the proof.

Each version of a site that a writer hands in is packed, and played in the real environment.
"""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote_plus, urlsplit

from weblica.core import actions
from weblica.core.checks import AnswerCheck, StorageCheck, singles
from weblica.core.errors import EnvError
from weblica.core.observation import Observation
from weblica.core.task import FactGroup, SnapshotRef, Task
from weblica.rollout.proof.proof import IDLE_SECONDS, PASSIVE, Proof, Rejection
from weblica.rollout.proof.walkthrough import Moment, Walkthrough
from weblica.snapshots.format.reader import Snapshot
from weblica.synth.pack import pack_site
from weblica.synth.site import LEAST_TASKS, Site, SiteSpec, TaskDraft
from weblica.synth.skills import Skill
from weblica.tasks.answers import expectation_problem, is_shown
from weblica.tasks.grading import opens_page

_LINKS = "[...document.links].map(link => link.href)"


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
        result = self._result
        try:
            first_page = await self._look_at_start()
        except EnvError as error:
            result.rejections = [Rejection("page fails", str(error), draft.instruction) for draft in drafts]
            return result
        checks = [check for draft in drafts for check in singles(draft.checks)]
        data_keys = {check.key for check in checks if isinstance(check, StorageCheck)}
        sound: list[TaskDraft] = []
        for draft in drafts:
            try:
                task = self._as_task(draft, sound)
                self._refuse_giveaways(draft, *first_page)
                sound.append(draft)
                result.tasks.append(await self._prove(draft, task, data_keys))
            except Rejection as rejection:
                rejection.instruction = draft.instruction
                result.rejections.append(rejection)
        return result

    async def _look_at_start(self) -> list[Observation]:
        """The first page at once, and after a while."""
        async with Walkthrough.begin(self._blank, screenshots=True) as walk:
            self._result.first_screen = walk.seen.screenshot
            self._links = {walk.seen.url, *(await walk.session.page.evaluate(_LINKS) or ())}
            await walk.attempt(actions.Wait(seconds=IDLE_SECONDS))
            self._note_faults(walk.moments)
            return [moment.seen for moment in walk.moments]

    async def _prove(self, draft: TaskDraft, task: Task, data_keys: set[str]) -> Task:
        proof = Proof(task, True, draft.near_miss, data_keys, partial(self._examine, draft))
        try:
            return (await proof.run()).model_copy(update={"id": str(len(self._result.tasks) + 1)})
        finally:
            self._note_faults(proof.moments)

    def _as_task(self, draft: TaskDraft, earlier: list[TaskDraft]) -> Task:
        if unknown := [name for name in draft.skills if name not in self._skills]:
            raise Rejection("malformed", f"{unknown[0]!r} is not one of the skills {', '.join(self._skills)}")
        if problem := expectation_problem(draft.checks):
            raise Rejection("malformed", problem)
        if not draft.instruction.strip() or not all(fact.strip() for fact in draft.facts):
            raise Rejection("malformed", "the instruction or a fact is blank")
        if any(isinstance(step, actions.Stop) for step in (*draft.steps, *draft.near_miss)):
            raise Rejection("malformed", "the steps must not hold a stop")
        if any(map(opens_page, draft.checks)):
            raise Rejection("malformed", "a check must not open another page")
        if any(isinstance(step, actions.Goto) for step in draft.steps):
            raise Rejection("solution uses goto", "it must get there by clicking")
        if any(draft.instruction == other.instruction or draft.checks == other.checks for other in earlier):
            raise Rejection("duplicate", "another task has this instruction or these checks")
        rubric = (FactGroup(id="1", facts=draft.facts),)
        given = {"instruction": draft.instruction, "skills": draft.skills, "rubric": rubric, "checks": draft.checks}
        solution = {"solution": (*draft.steps, actions.Stop(answer=draft.answer))}
        return Task.model_validate(self._blank.model_dump(exclude={"difficulty"}) | given).model_copy(update=solution)

    def _refuse_giveaways(self, draft: TaskDraft, *first_page: Observation) -> None:
        reads = any(self._skills[name].reads_start for name in draft.skills) and all(
            isinstance(step, PASSIVE) for step in draft.steps
        )
        for check in _answer_checks(draft):
            if is_shown(check, draft.instruction):
                raise Rejection("answer in the instruction", f"it holds {check.expected!r}")
            if not reads and any(is_shown(check, f"{seen.title}\n{seen.text}") for seen in first_page):
                raise Rejection("answer on the first page", f"it shows {check.expected!r}")

    async def _examine(self, draft: TaskDraft, walk: Walkthrough) -> None:
        shown = await walk.look_at(draft.evidence) if draft.evidence else walk.seen.text
        misses = (miss for moment in walk.moments for miss in moment.result.report.misses)
        if missed := next((miss for miss in misses if miss["kind"] == "page"), None):
            raise Rejection("solution leaves the site", f"there is no page {missed['url']}")
        for check in _answer_checks(draft):
            if not is_shown(check, shown):
                raise Rejection("answer not shown", f"{draft.evidence or 'the last page'} lacks {check.expected!r}")
        self._refuse_shortcuts(draft, walk)

    def _refuse_shortcuts(self, draft: TaskDraft, walk: Walkthrough) -> None:
        for skill in (self._skills[name] for name in draft.skills):
            if skill.actions and not any(action.do in skill.actions for action in walk.taken):
                raise Rejection(
                    "skill not needed", f"{skill.name} takes a {skill.actions[0]}, and the solution has none"
                )
            if skill.out_of_reach and (item := _opened_from_results(walk)) in self._links:
                raise Rejection("skill not needed", f"the first page links straight to {item}")

    def _note_faults(self, moments: list[Moment]) -> None:
        results = [moment.result for moment in moments]
        found = [error for result in results for error in result.page_errors]
        found += [f"no file for {m['method']} {m['url']}" for result in results for m in result.report.misses]
        self._result.faults = list(dict.fromkeys([*self._result.faults, *found]))


def _answer_checks(draft: TaskDraft) -> list[AnswerCheck]:
    return [check for check in singles(draft.checks) if isinstance(check, AnswerCheck)]


def _opened_from_results(walk: Walkthrough) -> str | None:
    """The page that is opened next after a query, other than the results, whose address repeats it.

    None if the solution has stored something on the way, as when it adds a result to the cart and then opens that.
    """
    typed = None
    for action, (before, after) in zip(walk.taken, pairwise(walk.moments), strict=True):
        has_moved = before.seen.url != after.seen.url
        if typed is None and isinstance(action, actions.Fill | actions.Type):
            typed = action.text
        elif typed and isinstance(action, actions.Click):
            parts = urlsplit(after.seen.url)
            if has_moved and typed.lower() not in unquote_plus(parts.query + parts.fragment).lower():
                return after.seen.url
            if not has_moved and before.storage != after.storage:
                return None
    return None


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
