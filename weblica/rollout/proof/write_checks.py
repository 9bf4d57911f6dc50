"""Gives a solved task the checks that ask for its solution's writes, and for nothing else."""

from collections import Counter
from collections.abc import Iterator

from weblica.core.actions import Stop
from weblica.core.checks import (
    AnswerCheck,
    Check,
    NothingElseCheck,
    RequestCheck,
    RequestPattern,
    StorageCheck,
    UrlCheck,
)
from weblica.core.errors import EnvError
from weblica.core.task import Task
from weblica.rollout.proof.outcome import Write, gives, needed_writes, plain, typed_texts, write_of
from weblica.rollout.proof.proof import Rejection
from weblica.rollout.proof.walkthrough import Walkthrough


async def with_write_checks(task: Task, is_proposed: bool = False) -> Task:
    """Plays the solution to see its writes. A task for the judge, or one that has such checks, is left as it is.

    The page checks of a task that `is_proposed` are a model's guess at what shows it done, so the writes replace them.
    """
    if not task.checks or any(isinstance(check, NothingElseCheck) for check in task.checks):
        return task
    try:
        async with Walkthrough.begin(task) as walk:
            await walk.attempt_all((task.solution or ())[:-1])
        await _refuse_needless_writes(walk)
    except EnvError as error:
        raise Rejection("page fails", str(error)) from None
    *asked, nothing_else = write_checks(walk, task.instruction)
    own = list(task.checks)
    if is_proposed:
        answers: list[Check] = [check for check in own if isinstance(check, AnswerCheck)]
        only_goes_there = all(isinstance(check, UrlCheck) for check in own)
        if not asked and not only_goes_there and own != answers:
            asked = _storage_checks(walk)
        if asked:
            own = answers
        elif answers:  # where a right answer was found does not matter
            own = [check for check in own if not isinstance(check, UrlCheck)]
    return task.model_copy(update={"checks": (*own, *asked, nothing_else)})


async def _refuse_needless_writes(solved: Walkthrough) -> None:
    """An agent may add the wrong item and remove it again. Asked for, such writes would fail the clean way."""
    task, steps = solved.task, solved.taken
    writing = [step for step in range(len(steps)) if needed_writes(solved, step)]
    if len(writing) < 2 or all(isinstance(check, AnswerCheck | UrlCheck) for check in task.checks):
        return
    stop = (task.solution or ())[-1]
    for step in writing:
        async with Walkthrough.begin(task) as walk:
            await walk.attempt_all([*steps[:step], *steps[step + 1 :]])
            if not await walk.why_unpaid(stop.answer if isinstance(stop, Stop) else None):
                raise Rejection(
                    "needless write", f"its checks hold without step {step + 1} of the solution, which writes"
                )


def _storage_checks(walk: Walkthrough) -> list[Check]:
    """For a site that keeps the user's data in the browser."""
    before, after = walk.moments[0].storage, walk.moments[-1].storage
    changed = sorted(key for key in before.keys() | after.keys() if before.get(key) != after.get(key))
    return [StorageCheck(key=key, value=after.get(key)) for key in changed]


def write_checks(walk: Walkthrough, instruction: str) -> list[Check]:
    """A `request` check for each write that this episode has needed, and last a `nothing_else` check."""
    needed = [write for place in range(len(walk.taken)) for write in needed_writes(walk, place)]
    sent = [plain(value) for write in needed for _, value in write.texts]
    for text in typed_texts(walk):
        if any(text in value for value in sent) and not gives(instruction, text):
            raise Rejection("text not in the instruction", f"its solution sends {text!r:.80}, and no other may replay")
    counted = Counter(needed).items()
    asked = [RequestCheck(**dict(write.pattern()), count=count, redirects=write.redirects) for write, count in counted]
    allowed = {pattern.model_dump_json(): pattern for pattern in _harmless(walk, needed)}
    return [*asked, NothingElseCheck(allow=tuple(allowed.values()))]


def _harmless(walk: Walkthrough, needed: list[Write]) -> Iterator[RequestPattern]:
    """The rest of what was sent. That includes the POSTs which only read, since on a live site nothing tells so."""
    for moment in walk.moments[1:]:
        for sent in moment.result.report.requests:
            is_sent_data = (sent.writes or sent.method != "GET") and sent.kind != "other" and sent.is_accepted
            if is_sent_data and (write := write_of(sent, walk)) not in needed:
                yield write.without_texts().pattern()
