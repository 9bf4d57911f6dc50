"""The mitmproxy addons. `RouterAddon` hands each flow to the channel on whose port it came in."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field

from mitmproxy import connection, http
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.proxy import server_hooks

from weblica.cache.guards.private_addresses import Connecting, connecting_for
from weblica.cache.proxy.channel import Channel, read_request
from weblica.cache.proxy.relay import Relay
from weblica.core.peers import is_own_connection

_IDLE_S = 1 << 30
_ORIGIN_CONNECTIONS = 6  # as many as Chromium makes
_RELAY_CONNECTIONS = 10_000


@dataclass(eq=False)
class LongConnectionsAddon:
    """Lifts two limits that mitmproxy puts on each client's connection, and has no option for in all versions.

    It would close one that is idle for ten minutes of real time, in which no page time may have passed. And it would
    make only five connections to an address, where an HTTP/2 client needs one for each stream that it holds open.
    """

    proxy: Proxyserver
    relay: Relay

    def client_connected(self, client: connection.Client) -> None:
        handler = self.proxy.connections[client.id]
        handler.timeout_watchdog.timeout = _IDLE_S
        handler.max_conns = defaultdict(lambda: asyncio.Semaphore(_ORIGIN_CONNECTIONS))
        handler.max_conns[self.relay.address] = asyncio.Semaphore(_RELAY_CONNECTIONS)


@dataclass(eq=False)
class RouterAddon:
    """Routes mitmproxy's hooks to channels, and fails closed.

    When a hook raises, mitmproxy logs the error and carries on to the origin. So a hook that admits a connection or a
    request sets its refusal first, and lifts it last.
    """

    relay: Relay
    behind_proxy: bool = False
    channels: dict[int, Channel] = field(default_factory=dict)
    """The open channels, by port."""
    _by_client: dict[str, Channel] = field(default_factory=dict)

    def client_connected(self, client: connection.Client) -> None:
        """Admits only this user: anyone on the machine can reach a loopback port, and a channel holds secrets."""
        client.error = "the connection is not this user's"
        if (channel := self.channels.get(client.sockname[1])) and is_own_connection(client.peername, client.sockname):
            self._by_client[client.id] = channel
            client.error = None

    def client_disconnected(self, client: connection.Client) -> None:
        self._by_client.pop(client.id, None)

    def server_connect(self, data: server_hooks.ServerConnectionHookData) -> None:
        """Bars every connection of a channel that only replays, except to the relay."""
        data.server.error = "replay is closed to the network"
        channel = self._by_client.get(data.client.id)
        is_relay = data.server.address == self.relay.address
        if channel and (channel.reaches_origin or is_relay):
            host = data.server.address[0] if data.server.address else ""
            guard = None if self.behind_proxy else channel.address_guard
            connecting_for.set(Connecting(guard, host, {} if is_relay else channel.ports))
            data.server.error = None

    async def request(self, flow: http.HTTPFlow) -> None:
        flow.response = http.Response.make(
            502, b"Weblica could not answer this request.", {"Cache-Control": "no-store"}
        )
        if channel := self._channel_of(flow):
            channel.watch(flow)
            # An upstream proxy resolves names itself, so no socket of ours would show the address.
            guard = channel.address_guard if self.behind_proxy else None
            if guard and not await guard.admits_name(flow.request.host, flow.request.port):
                return channel.note_private(read_request(flow))
            channel.request(flow)
            if flow.response:
                channel.note_outcome(flow, held_back=True)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if channel := self._channel_of(flow):
            channel.response_head(flow)
            channel.note_outcome(flow)

    def response(self, flow: http.HTTPFlow) -> None:
        if (channel := self._channel_of(flow)) and not flow.websocket:
            channel.finished(flow)

    def error(self, flow: http.HTTPFlow) -> None:
        if channel := self._channel_of(flow):
            channel.finished(flow)
            channel.note_outcome(flow)

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        assert flow.websocket
        if channel := self._channel_of(flow):
            channel.message(flow, flow.websocket.messages[-1])
        del flow.websocket.messages[:-1]  # mitmproxy would keep them all

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        self.error(flow)

    def _channel_of(self, flow: http.HTTPFlow) -> Channel | None:
        channel = self._by_client.get(flow.client_conn.id)
        return channel if channel and not channel.closed else None
