"""A visit by somebody else's client, through a plain recording proxy."""

from dataclasses import replace

from weblica.cache.proxy.protocol import Report
from weblica.env.external_clients import proxy_directions, serve_channel
from weblica.env.web.failures import explain_failure
from weblica.recorder.job import RecordingJob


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
