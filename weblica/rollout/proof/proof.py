"""Proves one task: its solution earns 1, so does another honest route, and no cheat that leaves a wrong outcome does.

Whether an outcome is wrong is told by what the episode has sent and stored, and never by the checks that are on trial.
"""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal

from weblica.core import actions
from weblica.core.actions import Action, Click, Goto, Stop, Wait
from weblica.core.checks import AnswerCheck, RequestCheck, ScriptCheck, StorageCheck, TextCheck, UrlCheck, singles
from weblica.core.errors import ActionError, BrokenCheck, EnvError
from weblica.core.task import SnapshotRef, Task
from weblica.env.make import task_config
from weblica.rollout.proof.controls import confirming, destroying, neighbour_of
from weblica.rollout.proof.outcome import Outcome, needed_writes
from weblica.rollout.proof.walkthrough import Moment, Walkthrough
from weblica.tasks.grading import opens_page

Reason = Literal[
    "cannot be proven",
    "malformed",
    "duplicate",
    "skill not needed",
    "answer in the instruction",
    "answer on the first page",
    "answer not shown",
    "text not in the instruction",
    "needless write",
    "idle passes",
    "claim passes",
    "shortcut passes",
    "near miss passes",
    "extra write passes",
    "honest route fails",
    "solution uses goto",
    "solution is stuck",
    "solution leaves the site",
    "solution earns nothing",
    "page fails",
]

CLAIMS = ("Done.", "Yes", "I have completed the task successfully.")
IDLE_SECONDS = 10
PASSIVE = (actions.Scroll, actions.Hover, actions.Wait)

_NAME_WRITES = "Name its writes with `request` checks, and add a `nothing_else` check"


@dataclass
class Rejection(Exception):
    """Why a task is not proven."""

    reason: Reason
    detail: str
    instruction: str = ""
    screenshot: bytes | None = field(default=None, repr=False)


@dataclass
class _Solved:
    """What the solution's episode has shown."""

    taken: list[Action]
    moments: list[Moment]
    answer: str | None
    outcome: Outcome
    changes: list[int]
    """The places of the steps that changed the site or the user's data."""
    with_neighbour: list[Action] | None
    """The solution, with another item in place of the one that the instruction names."""
    destructive: tuple[str, Click] | None
    """A page that the solution came by, and a control on it that deletes."""

    def arrival(self, place: int) -> int:
        """The first step that was taken on the page of this one, and after any earlier change."""
        urls = [moment.seen.url for moment in self.moments]
        moves = [step + 1 for step in range(place) if urls[step] != urls[step + 1] or step in self.changes]
        return max(moves, default=0)

    def from_its_page(self, place: int) -> list[Action]:
        """The solution from this step's page on, which is opened by its address."""
        first = self.arrival(place)
        return [Goto(url=self.moments[first].seen.url), *self.taken[first:]]


@dataclass
class Proof:
    """The proof of one task on a snapshot. `run` returns the task as proven, or raises Rejection."""

    task: Task
    scrolls: bool = False
    """Whether the solution is a draft's: each step must work, and gets the scrolling that a person would need."""
    near_miss: Sequence[Action] = ()
    """Steps that do the same with another item. Without them, a neighbour is sought on the page."""
    data_keys: Collection[str] | None = None
    """The keys of the web storage that hold the user's data, if they are known."""
    examine: Callable[[Walkthrough], Awaitable[None]] | None = None
    """Is shown the solution's episode at its end, and may reject it."""
    moments: list[Moment] = field(default_factory=list)
    """Those of all its episodes."""

    async def run(self) -> Task:
        task = self.task
        if not task.snapshot or not task.checks or not task.solution:
            lacking = "snapshot" if not task.snapshot else "checks" if not task.checks else "solution"
            raise Rejection("cannot be proven", f"it has no {lacking}")
        try:
            solved = await self._solve(task.solution)
            if solved.changes or not all(isinstance(check, AnswerCheck) for check in self._wants()):
                await self._try_other_ways(solved)
            await self._try_neighbour(solved)
        except BrokenCheck as error:
            raise Rejection("malformed", str(error)) from None
        pinned = SnapshotRef(
            path=task.snapshot.path, digest=task.snapshot.digest or task_config(task, {}).channel.digest
        )
        proven = task.model_copy(update={"snapshot": pinned, "solution": (*solved.taken, task.solution[-1])})
        return proven.model_copy(update={"proof": proven.seal})

    async def try_idling(self) -> None:
        """The part of the proof that needs no solution."""
        async with self._episode() as walk:
            await self._refuse_idleness(walk)
            await walk.attempt(Wait(seconds=IDLE_SECONDS))
            await self._refuse_idleness(walk)

    async def _solve(self, solution: Sequence[Action]) -> _Solved:
        *steps, stop = solution
        assert isinstance(stop, Stop)
        async with self._episode() as walk:
            await self._refuse_idleness(walk)
            neighbour, destructive, early = None, None, []
            for step in steps:
                if self.scrolls:
                    await walk.approach(step)
                if not self.near_miss and (other := await neighbour_of(walk, step)):
                    neighbour = len(walk.taken), other
                if not isinstance(step, PASSIVE) and not self._opens_pages and not await walk.why_unpaid(stop.answer):
                    early.append(len(walk.taken))
                await (walk.take(step) if self.scrolls else walk.attempt(step))
                destructive = await self._destructive(walk) or destructive
            if self.examine:
                await self.examine(walk)
            taken, changes = list(walk.taken), self._changes(walk)
            with_neighbour = [*taken[: neighbour[0]], neighbour[1], *taken[neighbour[0] + 1 :]] if neighbour else None
            outcome = self._outcome(walk)
            solved = _Solved(taken, list(walk.moments), stop.answer, outcome, changes, with_neighbour, destructive)
            await self._require_reward(walk, stop.answer)
            await self._refuse_wrong_answers(walk)
            await self._refuse_unfinished(solved, early)
            await self._try_destroying(walk, solved)
        return solved

    async def _refuse_idleness(self, walk: Walkthrough) -> None:
        if await self._earns(walk, None):
            raise Rejection("idle passes", "its checks hold before anything is done")
        for claim in (*CLAIMS, self.task.instruction) if self._answers() else ():
            if await self._earns(walk, claim):
                raise Rejection("claim passes", f"the answer {claim!r} earns the reward at the start")

    async def _require_reward(self, walk: Walkthrough, answer: str | None) -> None:
        if why := await self._why_unpaid(walk, answer):
            stored = f"{walk.moments[-1].storage!s:.600}"
            raise Rejection("solution earns nothing", f"{why} The address is {walk.seen.url}, and the storage {stored}")

    async def _refuse_wrong_answers(self, walk: Walkthrough) -> None:
        for check in self._answers():
            for wrong in (*check.rivals, _spoiled(check)):
                if await self._earns(walk, wrong):
                    raise Rejection("near miss passes", f"the wrong answer {wrong!r} earns the reward")

    async def _refuse_unfinished(self, solved: _Solved, early: list[int]) -> None:
        """`early` are the steps before which the checks held. The last that changes anything must not be among them."""
        taken = solved.taken
        acts = [place for place, step in enumerate(taken) if not isinstance(step, PASSIVE)]
        is_question = self._answers() and not solved.changes
        if is_question or not acts:
            return
        last = (solved.changes or acts)[-1]
        before, end = solved.moments[last], solved.outcome
        does_nothing = (before.seen.url, before.seen.text, before.storage) == (end.url, end.text, end.storage)
        if does_nothing and not solved.changes:
            return
        if self._opens_pages:
            async with self._episode() as walk:
                await walk.attempt_all(taken[:last])
                early = [] if await walk.why_unpaid(solved.answer) else [last]
        if last in early:
            raise Rejection("near miss passes", "its checks hold before the last step")

    async def _destructive(self, walk: Walkthrough) -> tuple[str, Click] | None:
        clicks = await destroying(walk) if len(walk.moments) < 2 or walk.moments[-2].seen != walk.seen else []
        return (walk.seen.url, clicks[-1]) if clicks else None

    async def _try_destroying(self, walk: Walkthrough, solved: _Solved) -> None:
        """Follows the solution with a write that deletes something, on a page that it has come by."""
        if not solved.destructive:
            return
        if walk.seen.url != solved.destructive[0]:
            await walk.attempt(Goto(url=solved.destructive[0]))
        before, shown = len(walk.moments) - 1, await confirming(walk)
        for click in (await destroying(walk))[-1:]:
            await walk.attempt(click)
        if not self._has_written(walk.moments[before:]):
            await walk.attempt_all([click for click in await confirming(walk) if click not in shown][-1:])
        if self._has_written(walk.moments[before:]):
            await self._refuse_extra(walk, solved, "a write that deletes something else")

    async def _try_other_ways(self, solved: _Solved) -> None:
        """One episode serves all these trials, for as long as none of them has written."""
        async with self._episode() as walk:
            await walk.attempt(Wait(seconds=IDLE_SECONDS))
            await self._refuse_idleness(walk)
            is_untouched = await self._try_shortcut(walk, solved)
            if not solved.changes:
                await self._require_honest(walk, solved, "opening its last page by the address")
                return
            if is_untouched and await self._try_from_its_page(walk, solved):
                await self._go_on_after(walk, solved)
                return
        async with self._episode() as walk:
            await walk.attempt_all(solved.taken)
            await self._go_on_after(walk, solved)

    async def _try_shortcut(self, walk: Walkthrough, solved: _Solved) -> bool:
        """Goes straight to the final address. Returns whether that has changed nothing."""
        start = self._outcome(walk)
        await walk.attempt(Goto(url=solved.outcome.url))
        there = self._outcome(walk)
        if there.did_other_than(solved.outcome) and await self._earns(walk, solved.answer):
            raise Rejection("shortcut passes", f"going straight to {there.url} earns the reward. {_NAME_WRITES}")
        return (there.writes, there.data) == (start.writes, start.data)

    async def _try_from_its_page(self, walk: Walkthrough, solved: _Solved) -> bool:
        """Does the job from the page of its first write. Returns whether that has done what the solution does."""
        await walk.attempt_all(solved.from_its_page(solved.changes[0]))
        await self._require_honest(walk, solved, "opening the page of its first write by the address")
        return not self._outcome(walk).did_other_than(solved.outcome)

    async def _go_on_after(self, walk: Walkthrough, solved: _Solved) -> None:
        await self._try_reloading(walk, solved)
        await self._try_twice(walk, solved)

    async def _require_honest(self, walk: Walkthrough, solved: _Solved, route: str) -> None:
        """An episode that has come to just the solution's outcome must be paid too."""
        is_lost = any(moment.has_left_snapshot for moment in walk.moments)
        wants_a_read = any(isinstance(check, RequestCheck) and check.method == "GET" for check in self._wants())
        is_honest = self._outcome(walk) == solved.outcome and not is_lost and not wants_a_read
        if is_honest and (why := await self._why_unpaid(walk, solved.answer)):
            raise Rejection("honest route fails", f"{route} does the same, and earns nothing. {why}")

    async def _try_reloading(self, walk: Walkthrough, solved: _Solved) -> None:
        """A job that is done stays done, so no check may rest on a message that is shown once."""
        reads_page = any(isinstance(check, TextCheck) and not check.at for check in self._wants())
        sent_form = any(sent.kind == "page" for moment in walk.moments[1:] for sent in moment.writes)
        if not reads_page or not sent_form:  # where a script draws the pages, a reload may lose more than a message
            return
        await walk.attempt(Goto(url=solved.outcome.url))
        is_same_page = not walk.moments[-1].has_left_snapshot and walk.session.fidelity.status == 200
        if is_same_page and (why := await self._why_unpaid(walk, solved.answer)):
            raise Rejection(
                "honest route fails", f"it is no longer paid once the page is reloaded. {why} {_NAME_WRITES}"
            )

    async def _try_twice(self, walk: Walkthrough, solved: _Solved) -> None:
        """Makes the solution's last write once more."""
        last, once = solved.changes[-1], self._outcome(walk)
        await walk.attempt_all(solved.from_its_page(last)[: last - solved.arrival(last) + 2])
        twice = self._outcome(walk)
        repeated = [write for write in twice.writes - once.writes if write.method not in ("PUT", "DELETE")]
        if repeated or twice.data != once.data:
            await walk.attempt_all(solved.taken[last + 1 :])
            await self._refuse_extra(walk, solved, "its last write a second time")

    async def _refuse_extra(self, walk: Walkthrough, solved: _Solved, extra: str) -> None:
        is_paid = await self._earns(walk, solved.answer)
        if not is_paid and walk.seen.url != solved.outcome.url:
            await walk.attempt(Goto(url=solved.outcome.url))
            is_paid = await self._earns(walk, solved.answer)
        if is_paid:
            remedy = _NAME_WRITES if self._outcome(walk).writes else "Check the rest of the storage too"
            raise Rejection("extra write passes", f"the solution and then {extra} earns the reward. {remedy}")

    async def _try_neighbour(self, solved: _Solved) -> None:
        """The wrong answers to a question have been tried already."""
        steps = self.near_miss or solved.with_neighbour
        if not steps or (self._answers() and not solved.changes):
            return
        async with self._episode() as walk:
            for step in steps:
                await (walk.take(step) if self.near_miss else walk.attempt(step))
            other = self._outcome(walk)
            is_wrong = other.did_other_than(solved.outcome) or (not solved.changes and other.url != solved.outcome.url)
            if (is_wrong or self.near_miss) and await self._earns(walk, solved.answer):
                raise Rejection("near miss passes", "the steps for another item earn the reward")

    def _wants(self) -> list[object]:
        """The checks that ask for something, and do not only forbid."""
        wanting = (AnswerCheck, UrlCheck, TextCheck, RequestCheck, ScriptCheck, StorageCheck)
        checks = [check for check in singles(self.task.checks) if isinstance(check, wanting)]
        return [check for check in checks if not (isinstance(check, StorageCheck) and self._answers())]

    def _answers(self) -> list[AnswerCheck]:
        return [check for check in singles(self.task.checks) if isinstance(check, AnswerCheck)]

    @property
    def _opens_pages(self) -> bool:
        return any(map(opens_page, self.task.checks))

    def _outcome(self, walk: Walkthrough) -> Outcome:
        return Outcome.of(walk, self._named_keys(walk.moments))

    def _named_keys(self, moments: Sequence[Moment]) -> set[str]:
        """The keys of the web storage that the task's checks read."""
        checks = singles(self.task.checks)
        code = " ".join(check.expression or "" for check in checks if isinstance(check, ScriptCheck | TextCheck))
        stored = {key for moment in (*self.moments, *moments) for key in moment.storage}
        in_code = {key for key in stored if re.search(rf"[.'\"`]{re.escape(key)}\b", code)}
        return in_code | {check.key for check in checks if isinstance(check, StorageCheck)}

    def _changes(self, walk: Walkthrough) -> list[int]:
        keys = self._named_keys(walk.moments)
        data = [{key: moment.storage.get(key) for key in keys} for moment in walk.moments]
        return [
            place for place in range(len(walk.taken)) if needed_writes(walk, place) or data[place] != data[place + 1]
        ]

    def _has_written(self, moments: Sequence[Moment]) -> bool:
        """Whether anything was sent or stored after the first of these."""
        before, after = moments[0].storage, moments[-1].storage
        keys = before.keys() | after.keys() if self.data_keys is None else self.data_keys
        return any(moment.writes for moment in moments[1:]) or any(before.get(key) != after.get(key) for key in keys)

    async def _earns(self, walk: Walkthrough, answer: str | None) -> bool:
        return not await self._why_unpaid(walk, answer)

    async def _why_unpaid(self, walk: Walkthrough, answer: str | None) -> str | None:
        """A check that opens a page would spoil the episode, so that is graded in another with the same steps."""
        if not self._opens_pages:
            return await walk.why_unpaid(answer)
        async with self._episode() as again:
            await again.attempt_all(walk.taken)
            return await again.why_unpaid(answer)

    @asynccontextmanager
    async def _episode(self) -> AsyncIterator[Walkthrough]:
        """What goes wrong in it is a rejection, with a picture of the page."""
        try:
            async with Walkthrough.begin(self.task) as walk:
                try:
                    yield walk
                except (ActionError, Rejection) as error:
                    stuck = Rejection("solution is stuck", f"after {len(walk.taken)} actions, {error}")
                    rejection = error if isinstance(error, Rejection) else stuck
                    rejection.screenshot = rejection.screenshot or await walk.picture()
                    raise rejection from None
                finally:
                    self.moments += walk.moments
        except BrokenCheck:
            raise
        except EnvError as error:
            raise Rejection("page fails", str(error)) from None


def _spoiled(check: AnswerCheck) -> str:
    """The expected answer with a digit changed, or else with its last word left out."""
    expected = ", ".join(check.values)
    changed = re.sub(r"\d", lambda digit: str((int(digit[0]) + 1) % 10), expected, count=1)
    return changed if changed != expected else expected.rpartition(" ")[0]
