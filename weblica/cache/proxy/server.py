"""The cache process: runs mitmproxy, and opens and closes channels as its parent asks."""

import asyncio
import json
import logging
import os
import sys
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import certifi
from mitmproxy import master, options
from mitmproxy.addons import core, disable_h2c, next_layer, proxyserver, tlsconfig, upstream_auth
from mitmproxy.proxy.mode_servers import ServerInstance
from pydantic import TypeAdapter

from weblica.cache.app.channel import AppChannel
from weblica.cache.guards.private_addresses import GuardedLoop
from weblica.cache.proxy.addon import LongConnectionsAddon, RouterAddon
from weblica.cache.proxy.certificates import read_authorities
from weblica.cache.proxy.channel import Channel
from weblica.cache.proxy.protocol import ChannelConfig, Report, Tick, Upstream
from weblica.cache.proxy.relay import Relay
from weblica.cache.record.channel import RecordChannel, limit_requests
from weblica.cache.replay.channel import ReplayChannel
from weblica.cache.replay.growth import GrowingCache
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.core.errors import InputError
from weblica.core.io.scratch import scratch_folder
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool

_CONFIG, _TICK, _REPORT = TypeAdapter(ChannelConfig), TypeAdapter(Tick), TypeAdapter(Report)


@lru_cache(maxsize=32)
def _open_snapshot(path: Path, digest: str) -> SnapshotCache:
    snapshot = Snapshot(path)
    if snapshot.digest != digest:
        raise InputError(f"{path} has changed since it was opened. Open it again.")
    return SnapshotCache(snapshot)


@lru_cache(maxsize=32)
def _growing(stored: SnapshotCache, spool: Path) -> GrowingCache:
    return GrowingCache(stored, Spool(spool))


class CacheServer:
    """A mitmproxy master with a listener for each channel, and the commands that the parent may send it."""

    def __init__(self, upstream: Upstream, relay: Relay, keys: Path, scratch: Path) -> None:
        self._router = RouterAddon(relay, behind_proxy=bool(upstream.proxy))
        self._proxy = proxyserver.Proxyserver()  # type: ignore[no-untyped-call]
        self._listeners: dict[int, ServerInstance[Any]] = {}
        self._mode = "regular"
        """The mitmproxy mode of the channels that reach the live web."""
        self.master = master.Master(options.Options(confdir=str(keys)))
        stock = [core.Core(), disable_h2c.DisableH2C(), next_layer.NextLayer(), tlsconfig.TlsConfig()]
        ours = [LongConnectionsAddon(self._proxy, relay), self._router]
        self.master.addons.add(*stock, upstream_auth.UpstreamAuth(), self._proxy, *ours)  # type: ignore[no-untyped-call]
        settings: dict[str, Any] = {
            # Without these two, mitmproxy would shake hands with the origin even to replay.
            "connection_strategy": "lazy",
            "upstream_cert": False,
            "mode": [],  # each channel starts a listener of its own
            "rawtcp": False,
            "validate_inbound_headers": False,  # it refuses responses that browsers take; `read_headers` repairs them
        }
        if upstream.ca:
            bundle = scratch / "authorities.pem"
            bundle.write_text(f"{certifi.contents()}\n{read_authorities(upstream.ca)}")
            settings["ssl_verify_upstream_trusted_ca"] = str(bundle)
        if upstream.proxy:
            parts = urlsplit(upstream.proxy)
            self._mode = f"upstream:{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
            if parts.username:
                settings["upstream_auth"] = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        self.master.options.update(**settings)  # type: ignore[no-untyped-call]
        limit_requests()

    async def handle(self, number: int, name: str, port: int, argument: Any) -> None:
        """Runs one command, and sends back its result or its error under the same number."""
        try:
            _send_to_parent("done", number, await self._run_command(name, port, argument))
        except InputError as error:
            _send_to_parent("bad input", number, str(error))
        except Exception as error:
            logging.getLogger(__name__).exception("The proxy failed in %s", name)
            _send_to_parent("failed", number, f"The proxy failed: {error!r}")

    async def close_all(self) -> None:
        for port in list(self._listeners):
            await self._run_command("close", port, None)

    async def _run_command(self, name: str, port: int, argument: Any) -> Any:
        if name == "open":
            return await self._open(_CONFIG.validate_python(argument))
        channel = self._router.channels[port]
        if name == "tick":
            sent = await channel.tick(_TICK.validate_python(argument))
            return asdict(sent) if sent else None
        if name == "report":
            return _REPORT.dump_json(channel.take_report(), exclude_defaults=True).decode()
        self._router.channels.pop(port).close()
        await self._listeners.pop(port).stop()
        return None

    async def _open(self, config: ChannelConfig) -> int:
        channel = self._new_channel(config)
        mode = "regular" if config.snapshot else self._mode
        listener: ServerInstance[Any] = ServerInstance.make(f"{mode}@127.0.0.1:{config.port}", self._proxy)
        try:
            await listener.start()
        except OSError:
            channel.close()
            raise InputError(
                f"Cannot listen on port {config.port}: it is taken or not allowed. Choose another."
            ) from None
        port = int(listener.listen_addrs[0][1])
        channel.on_held = lambda url: _send_to_parent("held", port, url)
        self._listeners[port] = listener
        self._router.channels[port] = channel
        return port

    def _new_channel(self, config: ChannelConfig) -> Channel:
        if not config.snapshot:
            return RecordChannel(config)
        cache = _open_snapshot(config.snapshot, config.digest)
        if config.growth:
            cache = _growing(cache, config.growth)
            cache.catch_up()
        return (AppChannel if config.app_port else ReplayChannel)(config, cache, self._router.relay)


def _send_to_parent(kind: str, number: int, value: Any) -> None:
    with suppress(BrokenPipeError):  # the parent is gone, and standard input is about to say so
        print(json.dumps([kind, number, value]), flush=True)


async def main(keys: Path) -> None:
    logging.basicConfig(level=os.environ.get("WEBLICA_PROXY_LOG", "CRITICAL").upper())
    commands = asyncio.StreamReader(limit=1 << 24)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(commands), sys.stdin)
    if not (upstream := await commands.readline()):
        return
    with scratch_folder() as scratch:
        server = CacheServer(TypeAdapter(Upstream).validate_json(upstream), await Relay.start(), keys, scratch)
        await server.master.running()
        running: set[asyncio.Task[None]] = set()
        async for command in commands:
            task = asyncio.create_task(server.handle(*json.loads(command)))
            running.add(task)
            task.add_done_callback(running.discard)
        await server.close_all()
    os._exit(0)  # open connections have nothing left to save, and would only delay the end


if __name__ == "__main__":
    with asyncio.Runner(loop_factory=GuardedLoop) as runner:
        runner.run(main(Path(sys.argv[1])))
