"""Another client, which knows only what the command has told it, records through the proxy and replays through it."""

import http.client
import re
import signal
import ssl
from urllib.parse import urlsplit

import pytest

from tests.support.command import refusal, running
from tests.support.secure_origin import self_signed

DIRECTIONS = r"the proxy http://127\.0\.0\.1:(\d+)\.\nFor HTTPS it must trust (.*)\.\n"


def client_of(command, origin):
    port, certificate = command.wait_for(DIRECTIONS).groups()
    site = urlsplit(origin.url)

    def ask(method, path, body=None):
        if site.scheme == "https":
            context = ssl.create_default_context(cafile=certificate)
            connection = http.client.HTTPSConnection("127.0.0.1", int(port), context=context, timeout=60)
            connection.set_tunnel(site.hostname, site.port)
        else:
            connection, path = http.client.HTTPConnection("127.0.0.1", int(port), timeout=60), origin.url + path
        connection.request(method, path, body)
        with connection.getresponse() as answer:
            return answer.status, answer.read().decode()

    return ask


@pytest.mark.parametrize(("secure", "ending"), [(False, signal.SIGINT), (True, signal.SIGTERM)], ids=["http", "https"])
def test_any_client_records_and_replays_with_state(secure, ending, serve, tmp_path):
    notes, path = [], tmp_path / "notes.wacz"
    context, certificate = self_signed(tmp_path)

    async def add(request):
        notes.append(await request.text())
        return {"saved": len(notes)}

    routes = {"/": "<link rel=icon href=data:,>Notes", "/notes": lambda _: notes, "/add": add}
    origin = serve(routes, ssl=context if secure else None)
    visit = [("GET", "/"), ("GET", "/notes"), ("POST", "/add", "milk"), ("GET", "/notes")]
    with running(tmp_path, "record", origin.url, "--listen", 0, "--ca", certificate, "-o", path, "--json") as command:
        ask = client_of(command, origin)
        live = [ask(*request) for request in visit]
        command.process.send_signal(ending)
        recorded = command.result()
    assert (live[1], live[3]) == ((200, "[]"), (200, '["milk"]'))
    assert (recorded["responses"], recorded["warnings"], recorded["check"]["ok"]) == (4, [], True)

    connections = origin.connections
    with running(tmp_path, "replay", path, "--port", 0, "--json") as command:
        ask = client_of(command, origin)
        assert [ask(*request) for request in visit] == live
        assert ask("POST", "/add", "eggs")[0] >= 400
        command.wait_for(re.escape(f"miss: POST {origin.url}/add"))
        command.process.send_signal(ending)
        assert command.result()["misses"] == 1
    assert origin.connections == connections


def test_a_site_that_is_down_is_reported_at_once_and_nothing_is_saved(serve, tmp_path):
    (origin := serve({})).stop()
    with running(tmp_path, "record", origin.url, "--listen", 0, "-o", tmp_path / "none.wacz") as command:
        assert client_of(command, origin)("GET", "/")[0] == 502
        command.wait_for("nothing answers there")
        command.process.send_signal(signal.SIGINT)
        assert command.process.wait(60) == 1 and "Nothing was recorded" in command.said
    assert not list(tmp_path.glob("none.wacz*"))


def test_a_taken_port_is_bad_input(serve, tmp_path):
    origin = serve({})
    assert "Choose another" in refusal(2, "record", origin.url, "--listen", origin.port, "-o", tmp_path / "x.wacz")
    assert not list(tmp_path.iterdir())
