"""Event streams, long polls and WebSockets, replayed in another order and at another pace than they were recorded."""

import asyncio
import json
import struct
from itertools import accumulate, count, pairwise

import pytest
from aiohttp import web

from tests.support.steps import WAIT, click, fill, goto, take

LOG = "<pre id=log></pre><script>const say = text => log.append(text + '\\n')</script>"
POSTS = "".join(
    f"<button id={word} onclick=\"fetch('/post', {{method: 'POST', body: id}})\">+</button>"
    for word in ("pear", "plum")
)


def said(env, *actions):
    observation, info = take(env, *actions)
    assert info["misses"] == []
    return observation.text.splitlines()[1:]


def pause(seconds):
    return {"do": "wait", "seconds": seconds}


class Board:
    """Posts reach whoever listens."""

    def __init__(self):
        self.queue = asyncio.Queue()

    async def post(self, request):
        self.queue.put_nowait(await request.text())
        return {}


async def opened(request, **options):
    socket = web.WebSocketResponse(**options)
    await socket.prepare(request)
    return socket


def test_r3_an_endless_event_stream_follows_page_time_and_writes_without_reconnecting(serve, record, make):
    board = Board()

    async def events(request):
        board.queue = queue = asyncio.Queue()
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(request)
        await stream.write(b"retry: 50\ndata: hello\n\n")
        asyncio.get_running_loop().call_later(4, queue.put_nowait, "later")
        while True:
            await stream.write(f"data: {await queue.get()}\n\n".encode())

    listen = "<script>Object.assign(new EventSource('/events'), {onmessage: e => say(e.data), onerror: () => say('lost')})</script>"
    site = serve({"/": POSTS + LOG + listen, "/events": events, "/post": board.post})
    recorded = record(site, [WAIT | {"expect": "later"}, click("#pear", "pear")], [click("#plum", "plum")])
    assert recorded.check.ok and recorded.check.identical

    env = make(recorded, seed=2)
    assert env.first[0].text.splitlines()[1:] == ["hello"]
    assert said(env, pause(60)) == ["hello", "later"]
    assert said(env, click("#pear")) == ["hello", "later", "pear"]
    assert said(make(recorded), click("#plum")) == ["hello", "plum"]


@pytest.mark.long
def test_r3_a_long_poll_gives_each_answer_once_and_only_after_its_write(serve, record, make):
    board = Board()
    board.queue.put_nowait("hello")

    async def poll(_):
        return [await board.queue.get()]

    loop = "<script>(async () => { for (;;) say((await (await fetch('/poll')).json())[0]) })()</script>"
    site = serve({"/": POSTS + LOG + loop, "/poll": poll, "/post": board.post})
    recorded = record(site, [click("#pear", "pear"), click("#plum", "plum")])
    assert recorded.check.ok

    env = make(recorded)
    assert said(env, pause(120)) == ["hello"]
    assert said(env, click("#pear"), pause(9)) == ["hello", "pear"]
    assert said(env, click("#plum"), pause(120)) == ["hello", "pear", "plum"]


def test_r3_a_slow_read_is_no_long_poll(serve, record, make):
    async def slow(_):
        await asyncio.sleep(1.5)
        return ["late"]

    body = "<button onclick=\"fetch('/slow').then(r => r.json()).then(say)\">Ask</button>"
    env = make(record(serve({"/": body + LOG, "/slow": slow}), [click("button")] * 3))
    assert said(env, *[click("button")] * 5) == ["late"] * 5


def test_m7_a_page_that_insists_on_an_unrecorded_socket_is_calmed(serve, record, make):
    body = """<button onclick="connect()">Open</button><script>function connect() {
        new WebSocket(`ws://${location.host}/talk`, 'chat').onclose = () => { say('lost'); setTimeout(connect, 250) } }</script>"""
    env = make(record(serve({"/": body + LOG})))
    assert take(env, click("button"), pause(60))[0].text.split() == ["Open", *["lost"] * 5]


def test_r3_a_streamed_answer_arrives_piece_by_piece(serve, record, make):
    async def words(request):
        stream = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        await stream.prepare(request)
        for word, seconds in (("first", 6), ("last", 0)):
            await stream.write(word.encode())
            await asyncio.sleep(seconds)
        return stream

    read = """<button onclick="read()">Ask</button><script>async function read() {
        for await (const piece of (await fetch('/words')).body) say(new TextDecoder().decode(piece)); say('done') }</script>"""
    recorded = record(serve({"/": read + LOG, "/words": words}), [click("button", "done")])
    env = make(recorded)
    assert said(env, pause(9), click("button")) == ["first"]
    assert said(env, pause(9)) == ["first", "last", "done"]


def test_m7_socket_replies_follow_their_messages_with_the_page_s_own_ids(serve, record, make):
    async def talk(request):
        socket = await opened(request)
        await socket.send_json({"text": "welcome"})
        async for message in socket:
            call = message.json()
            await socket.send_json({"id": call["id"], "text": call["word"].upper()})
        return socket

    buttons = "".join(f'<button id={word} onclick="ask(id)">+</button>' for word in ("pear", "plum", "fig"))
    client = """<script>const asked = new Set(), socket = new WebSocket(`ws://${location.host}/talk`);
        socket.onmessage = ({data}) => { const {id, text} = JSON.parse(data); say(!id || asked.delete(id) ? text : 'stranger') };
        function ask(word) { const id = crypto.randomUUID(); asked.add(id); socket.send(JSON.stringify({id, word, at: Date.now()})) }
        </script>"""
    site = serve({"/": buttons + LOG + client, "/talk": talk})
    recorded = record(site, [click("#pear", "PEAR"), click("#plum", "PLUM")], stop=False)
    connections = site.connections

    env = make(recorded, seed=4)
    assert "only after writes" in take(env, pause(40), click("#plum"))[1]["misses"][0]["reason"]
    assert said(env, goto("/"), click("#pear"), click("#plum")) == ["welcome", "PEAR", "PLUM"]
    observation, info = take(env, click("#fig"))
    assert [(miss["method"], miss["kind"]) for miss in info["misses"]] == [("SEND", "write")]
    assert {"field": "json.word", "recorded": "pear", "asked": "fig"} in info["misses"][0]["differences"]
    assert observation.text.endswith("PLUM")
    assert site.connections == connections and recorded.check.ok


def test_m7_a_first_click_s_message_is_a_write_that_later_reads_need(serve, record, make):
    basket = []

    async def talk(request):
        async for message in (socket := await opened(request)):
            basket.append(message.data)
        return socket

    client = """<button id=add onclick="socket.send('pear')">+</button>
        <button id=show onclick="fetch('/basket').then(r => r.text()).then(say)">?</button>
        <script>const socket = new WebSocket(`ws://${location.host}/talk`)</script>"""
    site = serve({"/": client + LOG, "/talk": talk, "/basket": lambda _: basket})
    env = make(record(site, [click("#add"), click("#show", "pear")]))
    assert len(take(env, click("#show"))[1]["misses"]) == 1
    assert said(env, click("#add"), click("#show")) == ["Not recorded", '["pear"]']


def test_m7_a_socket_that_was_not_recorded_is_refused_at_once(serve, record, make):
    async def talk(request):
        await (socket := await opened(request)).close()
        return socket

    body = (
        '<button onclick="new WebSocket(`ws://${location.host}/talk`).onclose = event => say(event.code)">Open</button>'
    )
    site = serve({"/": body + LOG, "/talk": talk})
    observation, info = take(make(record(site, stop=False)), click("button"))
    assert observation.text.endswith("1006") and [miss["url"] for miss in info["misses"]] == [f"{site.url}/talk"]
    assert "GET /talk" not in site.requests


def test_m7_a_ticker_follows_page_time_and_the_server_s_close_is_replayed(serve, record, make):
    async def ticks(request):
        socket = await opened(request)
        for word in ("one", "two"):
            await socket.send_str(word)
            await asyncio.sleep(3)
        await socket.close()
        return socket

    client = """<p>Ticks</p><script>Object.assign(new WebSocket(`ws://${location.host}/ticks`),
        {onmessage: event => say(event.data), onclose: () => say('closed')})</script>"""
    recorded = record(serve({"/": client + LOG, "/ticks": ticks}), [WAIT | {"expect": "closed"}])
    env = make(recorded)
    assert env.first[0].text.split() == ["Ticks", "one"]
    assert take(env, pause(10))[0].text.split() == ["Ticks", "one", "two", "closed"]
    assert recorded.check.ok


def test_m7_binary_frames_with_an_offset_table_match_and_echo_their_ids(serve, record, make):
    def framed(*parts):
        offsets = list(accumulate(map(len, parts), initial=8 * (len(parts) + 2)))
        return struct.pack(f"<{len(offsets) + 1}Q", len(offsets), *offsets) + b"".join(parts)

    async def kernel(request):
        socket = await opened(request, protocols=["v1.kernel"])
        async for message in socket:
            head, code = (message.data[a:b] for a, b in pairwise(struct.unpack_from("<3Q", message.data, 8)))
            await socket.send_bytes(framed(head, json.dumps({"sum": sum(json.loads(code))}).encode()))
        return socket

    client = """<button id=a onclick="run([1, 2])">+</button><button id=b onclick="run([30, 4])">+</button><script>
        const socket = Object.assign(new WebSocket(`ws://${location.host}/kernel`, 'v1.kernel'), {binaryType: 'arraybuffer'});
        function run(code) {
          const head = JSON.stringify({msg_id: crypto.randomUUID(), date: new Date()}), body = JSON.stringify(code);
          const table = new BigUint64Array([3, 32, 32 + head.length, 32 + head.length + body.length].map(BigInt));
          socket.send(new Uint8Array([...new Uint8Array(table.buffer), ...new TextEncoder().encode(head + body)]));
          socket.onmessage = ({data}) => { const text = new TextDecoder().decode(data.slice(32));
            say(text.startsWith(head) ? socket.protocol + text.slice(head.length) : 'stranger') } }</script>"""
    recorded = record(serve({"/": client + LOG, "/kernel": kernel}), [click("#a", "3}"), click("#b", "34}")])
    assert said(make(recorded, seed=9), pause(7), click("#a"), click("#b")) == [
        'v1.kernel{"sum": 3}',
        'v1.kernel{"sum": 34}',
    ]


def test_m7_socket_io_is_pinged_for_longer_than_it_was_recorded_and_acks_keep_their_numbers(serve, record, make):
    sessions = count()

    async def engine(request):
        socket = await opened(request)
        await socket.send_str(
            "0" + json.dumps({"sid": f"s{next(sessions)}", "pingInterval": 2000, "pingTimeout": 1000})
        )

        async def ping():
            while True:
                await asyncio.sleep(2)
                await socket.send_str("2")

        pinging = asyncio.create_task(ping())
        try:
            async for message in socket:
                if message.data.startswith("42"):
                    number, _, event = message.data[2:].partition("[")
                    await socket.send_str(f"43{number}[{event.upper()}")
        finally:
            pinging.cancel()
        return socket

    client = """<button id=pear onclick="emit(id)">+</button><button id=plum onclick="emit(id)">+</button><script>
        const socket = new WebSocket(`ws://${location.host}/socket.io/?EIO=4&transport=websocket&t=${Math.random()}`);
        let calls = 0, timer;
        const emit = word => socket.send(`42${calls++}["${word}"]`);
        socket.onmessage = ({data}) => {
          if (/^[02]/.test(data)) { clearTimeout(timer); timer = setTimeout(say, 4000, 'timed out') }
          data === '2' ? socket.send('3') : data.startsWith('43') && say(data) }</script>"""
    recorded = record(
        serve({"/": client + LOG, "/socket.io/": engine}), [click("#pear", "PEAR"), click("#plum", "PLUM")]
    )
    actions = pause(45), click("#plum"), click("#pear"), click("#plum")  # the first misses, and uses up a number
    assert said(make(recorded, seed=1), *actions) == ['431["PEAR"]', '432["PLUM"]']


@pytest.mark.parametrize("message", ["ping", "2"])
def test_a_message_that_only_looks_like_a_ping_is_a_miss_and_gets_no_pong(serve, record, make, message):
    async def chat(request):
        socket = await opened(request)
        async for heard in socket:
            await socket.send_str(f"You said {heard.data}")
        return socket

    script = "<script>const socket = new WebSocket(`ws://${location.host}/chat`); socket.onmessage = e => say(e.data)</script>"
    site = serve(
        {"/": f"<input id=text><button onclick=socket.send(text.value)>Say</button>{LOG}{script}", "/chat": chat}
    )
    env = make(record(site, [fill("#text", "hello"), click("button") | {"expect": "You said hello"}]).path)
    env.reset()
    observation, info = take(env, fill("#text", message), click("button"))
    assert [miss["method"] for miss in info["misses"]] == ["SEND"]
    assert take(env, pause(2))[0].text.strip() == observation.text.strip() == "Say"
