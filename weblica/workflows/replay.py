"""Shows a snapshot to a person, or serves it to any client. Either is one episode, however long it lasts."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from weblica.cache.proxy.protocol import Report
from weblica.core.errors import InputError
from weblica.core.io.files import StrPath
from weblica.core.progress import Progress
from weblica.core.traffic import Miss
from weblica.env.external_clients import POLL_S, proxy_directions, require_display, serve_channel, until_cancelled
from weblica.env.make import replay_config
from weblica.env.session import Session
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot


@dataclass
class Replayed:
    """The different requests that the snapshot could not serve, and their number."""

    misses: int = 0
    missed: list[Miss] = field(default_factory=list)


async def replay(path: StrPath, port: int | None, say: Progress, on_miss: Callable[[Miss], None]) -> Replayed:
    """Serves the snapshot on `port` until cancelled. Without a port, shows it in a window until that is closed."""
    with Snapshot(find_snapshot(path)) as snapshot:
        config = replay_config(snapshot, "headed")
    replayed = Replayed()

    def on_report(report: Report) -> None:
        if report.damage:
            raise InputError(report.damage)
        for miss in report.misses:
            if miss not in replayed.missed:
                replayed.missed.append(miss)
                replayed.misses += 1
                on_miss(miss)

    def on_open(port: int) -> None:
        say(f"Replaying. {proxy_directions(port, config.channel.start_url)}\nPress Ctrl-C to stop.")

    if port is not None:  # another client's clock cannot be set back to the day of the recording
        await serve_channel(replace(config.channel, clock=time.time(), port=port), config.upstream, on_open, on_report)
        return replayed
    require_display("serve it to a client of your own with --port")
    async with await Session.open(config) as session:
        with until_cancelled():
            on_report(await session.show_start())
            await session.hand_over()
            say("Replaying. Close the window, or press Ctrl-C here, to stop.")
            while session.has_open_tab:
                await asyncio.sleep(POLL_S)
                on_report(await session.report())
    return replayed
