"""The visits that `record` makes by itself: a flow, or a scroll through one page."""

from weblica.core.actions import Scroll
from weblica.core.flow import Flow, Step
from weblica.env.session import Session, StepResult
from weblica.env.web.password_fields import read_fields
from weblica.recorder.drivers.flow import play
from weblica.recorder.job import RecordingJob
from weblica.snapshots.format.manifest import screen_name
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.redaction.sightings import Sighting, add_sighting

MOST_SCROLLS = 30
"""Some pages never end."""


async def record_flow(job: RecordingJob, visit: int, session: Session, flow: Flow) -> None:
    done = 0
    async for result in play(session, flow):
        job.progress(f"Recording {flow.name or 'the flow'}: step {done} of {len(flow.steps)}")
        await note_step(job, visit, session, flow.model_copy(update={"steps": flow.steps[:done]}), result)
        done += 1


async def record_page(job: RecordingJob, visit: int, session: Session, start: str | None = None) -> None:
    """Scrolls to the bottom, so that lazy content loads."""
    flow = Flow(name=start or "start page", start=start, steps=())
    await record_flow(job, visit, session, flow)
    for step in range(1, MOST_SCROLLS + 1):
        job.progress(f"Scrolling through the page: screen {step + 1}")
        session.step = step
        result = await session.do(Scroll())
        if not session.hands.scrolled or result.error:
            break
        flow = flow.model_copy(update={"steps": (*flow.steps, Step(action=Scroll()))})
        await note_step(job, visit, session, flow, result)


async def note_step(job: RecordingJob, visit: int, session: Session, so_far: Flow, result: StepResult) -> None:
    """`result` is that of the last step of the flow so far, or of its start."""
    step = len(so_far.steps)
    await note_sighting(job.spool, visit, step, session, result.observation.text)
    job.spool.save_screen(screen_name(visit, step), result.observation.screenshot)
    job.set_flow(visit, so_far)


async def note_sighting(spool: Spool, visit: int, step: int, session: Session, text: str) -> None:
    """`text` is that of the step's observation."""
    fields = await read_fields(session)
    shown = "\n".join([text, *(field.value for field in fields if not field.is_secret)])
    passwords = [(field.name, field.value) for field in fields if field.is_secret]
    add_sighting(spool, Sighting(visit=visit, step=step, text=shown, passwords=passwords))
