import asyncio
import base64
import json
import signal
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import aiohttp
import pytest

import weblica
from tests.adapters.served import served
from tests.support.command import refusal, running, until
from tests.support.steps import click
from tests.support.tiny_site import tiny_tasks
from weblica.adapters.server import serve
from weblica.env.blocking import run_blocking

GAME, TOKEN = "game:GuessTheNumber-v0-hard", "0123456789abcdef"


class Client:
    def __init__(self, url, **headers):
        async def connect():
            self.http = aiohttp.ClientSession()
            try:
                self.socket = await self.http.ws_connect(f"{url}/ws", headers=headers)
            except aiohttp.ClientError:
                await self.http.close()
                raise

        run_blocking(connect())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        run_blocking(self.http.close())

    def say(self, text):
        run_blocking(self.socket.send_str(text))
        return self.hear()

    def hear(self):
        return run_blocking(self.socket.receive_json(timeout=120))["data"]

    def ask(self, kind, **data):
        return self.say(json.dumps({"type": kind, "data": data}))


def get(url, **headers):
    """The JSON, or the status of a refusal."""
    try:
        with build_opener(ProxyHandler({})).open(Request(url, headers=headers)) as answer:
            return json.load(answer)
    except HTTPError as error:
        with error:
            return error.code


@pytest.fixture
def tasks(tmp_path):
    return tiny_tasks(tmp_path / "sites")


def test_sessions_play_their_own_episodes(tasks):
    with served([tasks, GAME]) as server, Client(server.url) as one, Client(server.url) as other:
        first = one.ask("reset", task="open", episode_id="e1", marks=True)
        seen = first["observation"]
        assert (first["reward"], first["done"], seen["instruction"]) == (None, False, "Open the page of Assam")
        assert base64.b64decode(seen["screenshot"]).startswith(b"\x89PNG") and seen["marks"][1]["name"] == "Assam"
        other.ask("reset", seed=0)
        one.ask("step", do="click", element=2, text=None, metadata={})
        assert other.ask("step", do="stop")["reward"] == 0
        last = one.ask("step", do="stop")
        assert (last["reward"], last["done"], last["observation"]["success"]) == (1, True, True)
        assert one.ask("state") == {"episode_id": "e1", "step_count": 2, "task": "open", "seed": 0}
        assert "Reset first" in one.ask("step", do="back")["message"]
        assert "Guess" in one.ask("reset", task=GAME, marks=True)["observation"]["text"]
        assert "higher" in one.ask("step", text=r"\boxed{1}")["observation"]["text"]


def test_a_client_gets_at_nothing_but_what_was_offered(tasks):
    snapshot, checks = tasks.parent / "teas.wacz", [{"kind": "script", "expression": "the secret ("}]
    broken = weblica.Task(id="broken", instruction="Look", snapshot=snapshot, checks=checks)
    with served([tasks, broken]) as server, Client(server.url) as client:
        for asked in ({"task": str(snapshot)}, {"task": server.url}, {"task": GAME}, {"on_miss": "record"}):
            assert client.ask("reset", **asked)["code"] == "VALIDATION_ERROR"
        told = [get(f"{server.url}/{page}") for page in ("tasks", "schema", "metadata", "health")]
        assert told[0]["tasks"][1] == {"task": "price", "instruction": "What does Sencha cost?"}
        told += [client.ask("reset", task="broken"), client.ask("step", **click("text=Gone"))]
        assert [miss.rpartition("/")[2] for miss in told[-1]["observation"]["misses"]] == ["gone"]
        told.append(ended := client.ask("step", do="stop"))
        assert (ended["done"], ended["reward"]) == (True, None) and "log" in ended["observation"]["env_error"]
        assert "not valid JavaScript" in server.log[0]
        assert not [word for word in ("secret", "12.5", "SyntaxError", str(tasks.parent)) if word in json.dumps(told)]


def test_a_bad_message_is_answered_and_the_session_goes_on():
    with served(GAME) as server, Client(server.url) as client:
        client.ask("reset")
        for text, code in [
            ("{", "INVALID_JSON"),
            ("[" * 100_000, "INVALID_JSON"),
            ("[]", "VALIDATION_ERROR"),
            ('{"type": "mcp"}', "UNKNOWN_TYPE"),
            ('{"type": "reset", "data": {"seed": -1}}', "VALIDATION_ERROR"),
            ('{"type": "step", "data": {"do": "back"}}', "VALIDATION_ERROR"),
        ]:
            assert client.say(text)["code"] == code
        assert client.ask("step", text=r"\boxed{0}")["done"] is False


def test_a_full_server_refuses_until_a_client_has_gone():
    with served(GAME, capacity=1) as server, Client(server.url) as late:
        with Client(server.url) as early:
            early.ask("reset")
            assert late.ask("reset")["code"] == "CAPACITY_REACHED" and "observation" in early.ask("reset")
            assert get(f"{server.url}/health") == {"status": "healthy", "active_sessions": 1, "max_sessions": 1}
        until(lambda: "observation" in late.ask("reset"), "the seat")


def test_a_client_that_hangs_up_during_a_reset_lets_it_finish_and_frees_its_seat(tasks):
    with served(tasks) as server:
        with Client(server.url) as client:
            run_blocking(client.socket.send_json({"type": "reset"}))
        until(lambda: server.pool.episodes and not server.pool.active, "the seat")


def test_a_lease_expires_and_frees_its_seat():
    with served(GAME) as server, Client(server.url) as client:
        client.ask("reset")
        server.lease = 0.2  # only now, however long the reset took
        client.ask("state")
        assert "lease expired" in client.hear()["message"]
        until(lambda: not server.pool.active, "the seat")


def test_its_address_points_to_the_socket():
    with served(GAME) as server, build_opener(ProxyHandler({})).open(server.url) as answer:
        assert b"/ws" in answer.read() and get(f"{server.url}/reset") == 404


def test_a_malformed_request_is_refused_without_a_traceback(caplog):
    with served(GAME) as server:
        assert get(f"{server.url}/tasks", Cookie="x" * 20_000) == 400
    assert not [record for record in caplog.records if record.exc_info]


def test_a_second_signal_does_not_cut_its_ending_short():
    async def stopped_again_and_again():
        listening = asyncio.Event()
        serving = asyncio.ensure_future(serve(GAME, "127.0.0.1", 0, 1, 300, lambda _: listening.set()))
        await listening.wait()
        while serving.cancel():
            await asyncio.sleep(0)
        return serving.result()

    assert asyncio.run(stopped_again_and_again()).tasks == 1


def test_web_pages_are_kept_out():
    with served(GAME) as server:
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            Client(server.url, Origin="http://page.test")
        assert get(f"{server.url}/tasks", Host="page.test:8000") == 403
        assert get(f"{server.url}/tasks", Host="localhost:8000") == get(f"{server.url}/tasks", Host="[::1]") != 403


def test_a_token_is_demanded_by_all_but_the_health_route():
    with served(GAME, token=TOKEN) as server:
        for wrong in ("", "Bearer ", f"Bearer {TOKEN[:-1]}", "Basic !a", "Bearer \xff"):
            assert get(f"{server.url}/tasks", Authorization=wrong) == 401
        with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
            Client(server.url)
        assert get(f"{server.url}/health")["status"] == "healthy"
        for right in (f"Bearer {TOKEN}", "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode()):
            with Client(server.url, Authorization=right, Host="trainer.test") as client:
                assert "observation" in client.ask("reset")


@pytest.mark.parametrize(
    ("arguments", "token", "said"),
    [
        ([GAME, "--host", "0.0.0.0"], "", "needs a token"),
        ([GAME, "--host", ""], "", "needs a token"),
        ([GAME], "short", "too short"),
        (["absent.wacz"], "", "absent.wacz"),
        (["http://shop.test/"], "", "unguarded"),
    ],
)
def test_it_refuses_to_start(arguments, token, said, monkeypatch):
    monkeypatch.setenv("WEBLICA_TOKEN", token)
    assert said in refusal(2, "serve", *arguments, "--port", 0)


def test_a_port_in_use_is_one_message():
    with served(GAME) as server:
        assert "--port" in refusal(1, "serve", GAME, "--port", server.url.rpartition(":")[2])


@pytest.mark.parametrize("web", [False, pytest.param(True, marks=pytest.mark.long)])
def test_ctrl_c_ends_the_command_with_a_session_open(web, tasks, tmp_path):
    with running(tmp_path, "serve", tasks if web else GAME, "--port", 0, "--json") as command:
        with Client(command.wait_for(r"http://127\.0\.0\.1:\d+")[0]) as client:
            client.ask("reset")
            children = command.descendants()
            command.process.send_signal(signal.SIGINT)
            assert command.result()["episodes"] == 1
        until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children), "their end")
