"""Another user of the machine cannot use a port of ours."""

import os
import shutil
import socket
import subprocess

import pytest

from tests.adapters.served import served
from weblica.cache.proxy.protocol import ChannelConfig, Upstream
from weblica.core import peers
from weblica.env.blocking import run_blocking
from weblica.env.runtime import Runtime

NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
LOOK_UPS = [peers._owner_by_netlink, peers._owner_by_table, *[peers._owner_by_lsof] * bool(shutil.which("lsof"))]


def client(port, script, user):
    connect = f"exec 3<>/dev/tcp/127.0.0.1/{port}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(["bash", "-c", f"{connect}; {script}"], user=user, cwd="/", text=True, **pipes)


def asked(port, target, host, user):
    request = f"GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"
    return client(port, "cat >&3; cat <&3", user).communicate(request, timeout=60)[0]


@pytest.mark.parametrize("look_up", LOOK_UPS)
@pytest.mark.parametrize("user", [os.geteuid(), pytest.param(NOBODY, marks=as_root)])
def test_the_owner_of_a_connection_is_known_until_it_has_gone(look_up, user):
    with socket.create_server(("127.0.0.1", 0)) as server:
        other = client(server.getsockname()[1], "cat", user)
        connection, peer = server.accept()
        with connection:
            assert look_up(peer, connection.getsockname()) == user
            other.communicate()
            assert look_up(peer, connection.getsockname()) is None
            assert not peers.is_own_connection(peer, connection.getsockname())


def test_a_client_with_an_ipv6_socket_is_known_too():
    with socket.create_server(("127.0.0.1", 0)) as server:
        try:
            dual = socket.create_connection(("::ffff:127.0.0.1", server.getsockname()[1]))
        except OSError:
            pytest.skip("this machine has no IPv6")
        connection, peer = server.accept()
        with dual, connection:
            assert {look_up(peer, connection.getsockname()) for look_up in LOOK_UPS} == {os.geteuid()}


@as_root
def test_a_proxy_serves_its_own_user_only(serve):
    site = serve({"/": lambda request: f"Payroll for {request.headers.get('X-Key')}"})

    async def open_line():
        async with Runtime.shared() as runtime:
            return await (await runtime.cache(Upstream())).open(
                ChannelConfig(site.url, 0, headers=(("X-Key", "boss"),))
            )

    line, host = run_blocking(open_line()), f"127.0.0.1:{site.port}"
    try:
        assert asked(line.port, f"{site.url}/", host, NOBODY) == "" and not site.requests
        assert "Payroll for boss" in asked(line.port, f"{site.url}/", host, 0)
    finally:
        run_blocking(line.close())


@as_root
def test_a_server_without_a_token_serves_its_own_user_only():
    with served("game:GuessTheNumber-v0-hard") as server:
        port = server.url.rpartition(":")[2]
        assert "403 Forbidden" in asked(port, "/tasks", "localhost", NOBODY)
        assert "200 OK" in asked(port, "/tasks", "localhost", 0)
