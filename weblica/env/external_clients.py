"""Visitors that no environment steers: a person in a window, or another client on the proxy.

They stay for as long as they like, so being cancelled is the normal end of their visit.
"""

import asyncio
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from weblica.cache.proxy.certificates import certificate_path
from weblica.cache.proxy.protocol import ChannelConfig, Report, Upstream
from weblica.core.errors import EnvError
from weblica.env.runtime import Runtime

POLL_S = 0.1


@contextmanager
def until_cancelled() -> Iterator[None]:
    """Ends the block, and not the task, when the task is cancelled."""
    try:
        yield
    except asyncio.CancelledError:
        if task := asyncio.current_task():
            task.uncancel()


async def serve_channel(
    config: ChannelConfig, upstream: Upstream, on_open: Callable[[int], None], on_report: Callable[[Report], None]
) -> None:
    """Keeps a channel open until cancelled. `on_open` is given its port."""
    async with Runtime.shared() as runtime:
        channel = await (await runtime.cache(upstream)).open(config)
        try:
            with until_cancelled():
                on_open(channel.port)
                while True:
                    await asyncio.sleep(POLL_S)
                    on_report(await channel.report())
            on_report(await channel.report())
        finally:
            await channel.close()


def proxy_directions(port: int, url: str) -> str:
    proxy = f"http://127.0.0.1:{port}"
    certificate = str(certificate_path())
    example = shlex.join(["curl", "--proxy", proxy, "--noproxy", "", "--cacert", certificate, url])
    return f"Point your client at the proxy {proxy}.\nFor HTTPS it must trust {certificate}.\nFor example: {example}"


def require_display(otherwise: str) -> None:
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise EnvError(f"There is no display to open a window on. Run this on a desktop, or {otherwise}.")
