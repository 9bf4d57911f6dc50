"""Visits that Weblica does not steer: a person's in a real window, or another client's through the proxy."""

import asyncio
from dataclasses import replace

from weblica.cache.proxy.protocol import Report
from weblica.env.external_clients import POLL_S, proxy_directions, require_display, serve_channel, until_cancelled
from weblica.env.web.failures import explain_failure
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


async def drive_listening(job: RecordingJob, port: int) -> None:
    """Records until it is cancelled, which is its normal end. Port 0 takes any free one."""
    channel = replace(job.live.channel, visit=job.add_visit("another client"), browser=None, port=port)
    job.update(exact=False)

    def on_open(port: int) -> None:
        job.progress(f"Recording. {proxy_directions(port, channel.start_url)}\nPress Ctrl-C to save.")

    def on_report(report: Report) -> None:
        for url, problem in report.failures.items():
            job.progress(f"{explain_failure(url, problem)}\nStill recording. Press Ctrl-C to save.")

    await serve_channel(channel, job.live.upstream, on_open, on_report)
