"""A visit by a person in a real window, whose actions become the visit's flow."""

import asyncio

from weblica.env.external_clients import POLL_S, require_display, until_cancelled
from weblica.recorder.job import RecordingJob

TITLE = "browsing"


async def drive_headed(job: RecordingJob) -> None:
    """Records until the window is closed or this is cancelled."""
    require_display("record with --flow or --listen")
    async with job.visit(TITLE, mode="headed") as (visit, session):
        watcher = session.watch_person()
        stored = None
        try:
            with until_cancelled():
                watcher.adopt_tabs()
                await session.show_start()
                job.progress("Browse in the window. Close it, or press Ctrl-C here, to save.")
                while session.has_open_tab:
                    watcher.adopt_tabs()
                    if (flow := watcher.transcript.flow(TITLE)) != stored:
                        job.set_flow(visit, flow)
                        stored = flow
                    await asyncio.sleep(POLL_S)
        finally:
            await watcher.stop()
        job.set_flow(visit, watcher.transcript.flow(TITLE))
