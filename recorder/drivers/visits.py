"""The visits that `record` makes by itself: a flow, or a scroll through one page."""

from weblica.core.actions import Scroll
from weblica.core.flow import Flow, Step
from weblica.env.session import Session, StepResult
from weblica.recorder.drivers.flow import play
from weblica.recorder.job import RecordingJob
from weblica.snapshots.format.manifest import screen_name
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
        result = await session.do(Scroll(), step)
        if not result.scrolled or result.error:
            break
        flow = flow.model_copy(update={"steps": (*flow.steps, Step(action=Scroll()))})
        await note_step(job, visit, session, flow, result)


async def note_step(job: RecordingJob, visit: int, session: Session, so_far: Flow, result: StepResult) -> None:
    """Stores the flow so far, its latest screen, and that screen's text and passwords for redaction to go by."""
    step = len(so_far.steps)
    fields = await session.page.filled_fields()
    shown = "\n".join([result.observation.text, *(field.value for field in fields if not field.is_secret)])
    passwords = [(field.name, field.value) for field in fields if field.is_secret]
    add_sighting(job.spool, Sighting(visit=visit, step=step, text=shown, passwords=passwords))
    job.spool.save_screen(screen_name(visit, step), result.observation.screenshot)
    job.set_flow(visit, so_far)
