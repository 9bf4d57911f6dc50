"""An episode that misses goes on in the app, and the snapshot then plays it alone."""

import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from aiohttp import web

import weblica
from tests.apps.conftest import ENTER, sign_in, ticket
from tests.docs.examples import example, run
from tests.support.command import invoke, until
from tests.support.origin import announcing, page
from tests.support.steps import click, fill, goto, take
from tests.support.ticket_app import PASSWORDS
from weblica.snapshots.format.reader import Snapshot

HISTORY = [*sign_in(), *ticket("The gate squeaks"), click("text=History"), click("text=Home")]
STOP = {"do": "stop"}


def play(env, steps):
    """Each screen and `info`, of an episode with no miss."""
    seen = [env.reset(seed=0), *(take(env, step) for step in steps)]
    assert not any(info["misses"] for _, info in seen)
    return [observation for observation, _ in seen], [info for _, info in seen]


def everything_in(path):
    with Snapshot(path) as snapshot:
        parts = [snapshot.manifest.model_dump_json().encode()]
        parts += [repr(each.request).encode() + snapshot.open_body(each.body).read() for each in snapshot.exchanges()]
    return b"".join(parts)


def test_an_episode_goes_on_in_the_app_and_then_repeats_to_the_pixel_without_it(site):
    with weblica.make(site.path, app=site.command()) as env:
        screens, infos = play(env, HISTORY)
        assert "Opened by ada." in screens[-2].text and "Tickets: The gate squeaks." in screens[-1].text
        assert {urlsplit(screen.url).port for screen in screens} == {urlsplit(site.manifest.start_url).port}
        assert [len(info["fetched"]) for info in infos] == [0, 0, 0, 0, 0, 0, 1, 1]
        again, infos = play(env, HISTORY)
        assert again == screens and not any(info["fetched"] for info in infos)
    with weblica.make(site.path) as env:
        assert play(env, HISTORY)[0] == screens
    assert weblica.verify(site.path).ok and weblica.check(site.path).ok and not list(site.path.parent.glob("*.partial"))
    assert b"real" not in everything_in(site.path)


def test_what_the_app_answered_serves_other_actions_too_and_changes_no_earlier_screen(site):
    recorded = [*sign_in(), *ticket("The gate squeaks")]
    with weblica.make(site.path) as env:
        before = play(env, recorded)[0]
    with weblica.make(site.path, app=site.command()) as env:
        play(env, [*sign_in(), click("text=About")])
    with weblica.make(site.path) as env:
        assert "At /about" in play(env, [*sign_in(), click("text=Home"), goto("/about")])[0][-1].text
        assert play(env, recorded)[0] == before


@pytest.mark.parametrize("parallel", [True, False])
def test_episodes_that_step_together_see_only_their_own_writes(site, parallel):
    with weblica.make_vec(site.path, 3, app=site.command(parallel=parallel), instances=3) as envs:
        envs.reset()
        for actions in zip(*([*sign_in(), *ticket(f"Number {n}"), click("text=Home")] for n in range(3)), strict=True):
            screens, *_, infos = envs.step(actions)
            assert not any(info["env_error"] or info["misses"] for info in infos)
            assert len(site.running) <= (3 if parallel else 1)
    assert all(f"Tickets: Number {n}." in screen.text for n, screen in enumerate(screens))
    assert len(site.manifest.grown_from) == 1


def test_a_fixed_port_is_used_as_it_is_and_one_that_is_taken_is_refused(site, make):
    command = site.command(port=(port := urlsplit(site.manifest.start_url).port), parallel=False)
    with weblica.make(site.path, app=command) as env:
        assert "At /about" in play(env, [*sign_in(), click("text=About")])[0][-1].text
    with socket.create_server(("127.0.0.1", port)):
        assert "already answers" in make(site.path, app=command).step(goto("/other"))[4]["env_error"]


def test_the_app_gets_each_users_real_password_and_the_page_never_does(site, monkeypatch):
    stand_in = site.stand_in
    with weblica.make(site.path, app=site.command()) as env:
        env.reset()
        take(env, *sign_in("ada", stand_in))
        assert "Set WEBLICA_PASSWORD" in env.step(click("text=About"))[4]["env_error"]
        monkeypatch.setenv("WEBLICA_PASSWORD", PASSWORDS["ada"])
        monkeypatch.setenv("WEBLICA_PASSWORD_BOB", PASSWORDS["bob"])
        assert "Hello, bob" in play(env, sign_in("bob", stand_in))[0][-1].text
        assert f"Ticket: {stand_in}" in play(env, [*sign_in("ada", stand_in), *ticket(stand_in)])[0][-1].text
    assert not any(word in everything_in(site.path) for word in (b"real", b"another-secret"))


def test_a_password_that_the_user_gave_wrongly_is_never_shown_and_spoils_nothing(site, monkeypatch):
    monkeypatch.setenv("WEBLICA_PASSWORD", PASSWORDS["bob"])
    with weblica.make(site.path, app=site.command()) as env:
        assert f"Wrong password: {site.stand_in}" in play(env, sign_in("eve", site.stand_in))[0][-1].text
        env.reset()
        take(env, goto("/elsewhere"), goto("/"), *sign_in("ada", site.stand_in)[:2])
        assert "Check WEBLICA_PASSWORD" in env.step(ENTER)[4]["env_error"]
    assert [visit.grown.is_private for visit in site.manifest.visits if visit.grown] == [True, False]


def test_a_page_that_changes_the_site_serves_no_other_episode_and_neither_does_what_follows_it(site, make):
    before = [*sign_in(), *ticket("The gate squeaks"), click("text=Home")]
    with weblica.make(site.path, app=site.command()) as env:
        play(env, before)
        assert "Tickets: ." in play(env, [*before, goto("/close/all"), click("text=About")])[0][-1].text
    assert take(make(site.path), *before, click("text=About"))[1]["misses"]
    assert take(make(site.path), *before, click("text=Home"), goto("/close/all"))[1]["misses"]
    assert "Tickets: ." in play(make(site.path), [*before, goto("/close/all"), click("text=About")])[0][-1].text


def test_two_pools_of_one_command_take_turns_instead_of_waiting_for_ever(site):
    command = site.command(parallel=False)
    with weblica.make(site.path, app=command) as one, weblica.make(site.path, app=command, instances=2) as other:
        assert all(play(env, [goto("/new")])[1][-1]["fetched"] for env in (one, other))


def test_a_refused_password_spoils_nothing_for_the_right_one(site):
    with weblica.make(site.path, app=site.command()) as env:
        screens = play(env, [*sign_in("bob", "Tickets"), click("text=About")])[0]
        assert "Wrong password" in screens[-2].text
    with weblica.make(site.path, app=site.command()) as env:
        assert "Hello, bob. Tickets" in play(env, [*sign_in("bob"), click("text=About")])[0][-1].text
    with weblica.make(site.path) as env:
        assert "Hello, bob. Tickets" in play(env, [*sign_in("bob"), click("text=About")])[0][-1].text


@pytest.mark.parametrize(
    ("change", "last", "said"),
    [
        ({"greeting": "Goodbye"}, "/about", "the app shows 'Goodbye,' and replay 'Hello,'"),
        ({"port": "no-number"}, "/about", "ended with status 1 before it answered"),
        ({}, "/die", "app"),
        ({}, "/locked", "answers 500"),
    ],
)
def test_an_app_that_disagrees_fails_or_dies_is_an_environment_error(site, change, last, said):
    digest = site.digest
    with weblica.make(site.path, app=site.command(**change)) as env:
        env.reset()
        take(env, *sign_in())
        _, _, terminated, truncated, info = env.step(goto(last))
        assert said in info["env_error"] and truncated and not terminated
        assert "Ticket:" in play(env, [*sign_in(), *ticket("The gate squeaks")])[0][-1].text
    assert site.digest == digest


def test_a_check_that_opens_a_new_page_is_graded_on_the_app(site):
    steps = [*sign_in(), *ticket("The gate squeaks")]
    task = site.task("a", steps, "", checks=[{"kind": "text", "text": "squeaks. At /list", "at": "/list"}])
    for options in {"app": site.command()}, {}:
        with weblica.make(task, **options) as env:
            play(env, steps)
            assert env.step(STOP)[1] == 1


def test_a_fork_of_an_episode_on_the_app_has_an_instance_of_its_own(site):
    with weblica.make(site.path, app=site.command()) as env:
        play(env, [*sign_in(), click("text=About")])
        with env.fork() as fork:
            assert "Tickets: Forked." in take(fork, *ticket("Forked"), click("text=Home"))[0].text
        assert "Tickets: ." in take(env, click("text=Home"))[0].text


def test_a_reset_command_puts_the_app_back_for_each_episode_and_at_the_end(serve, record, tmp_path):
    notes, dirty = [], tmp_path / "dirty"

    async def home(request):
        if not dirty.exists():
            notes.clear()
            dirty.touch()
        notes.extend((await request.post()).values())
        return f"<form method=post><input name=note></form>Notes: {' '.join(notes)}."

    recorded = record(serve({"/": home}), stop=False)
    with weblica.make(recorded.path, reset=f"rm -f {dirty}") as env:
        for note in "one", "two":
            assert f"Notes: {note}." in play(env, [fill("input", note), ENTER])[0][-1].text
    assert not dirty.exists()


def test_a_write_that_a_socket_tells_of_is_never_served_without_the_news(serve, record, make):
    home = """<button onclick="fetch('/add', {method: 'POST'})">Add</button><script>
        new WebSocket(`ws://${location.host}/news`).onmessage = event => document.body.append(event.data)</script>"""
    recorded = record(serve({"/": home} | announcing("/add", "Added milk")), stop=False)
    with weblica.make(recorded.path, reset="true") as env:
        for steps in [click("button")], [{"do": "wait"}, click("button")]:
            assert "Added milk" in play(env, steps)[0][-1].text
    assert "Added milk" in play(make(recorded.path), [click("button")])[0][-1].text
    assert take(make(recorded.path), click("text=Add"))[1]["misses"]


def test_a_recorded_page_bears_witness_against_a_mail_that_was_opened_by_its_address(serve, record, make, tmp_path):
    opened, dirty = set(), tmp_path / "dirty"

    def handle(request):
        if not dirty.exists():
            opened.clear()
            dirty.touch()
        opened.update([request.path] * request.path.startswith("/mail/"))
        return f"{3 - len(opened)} unread" if request.path == "/inbox" else "A page"

    recorded = record(serve({"*": handle}), [goto("/inbox")], stop=False)
    with weblica.make(recorded.path, reset=f"rm -f {dirty}") as env:
        play(env, [goto("/mail/1")])
        assert play(env, [goto("/"), goto("/mail/1"), goto("/inbox")])[0][-1].text == "2 unread"


def test_a_page_that_was_recorded_with_another_history_cookie_comes_from_the_app(serve, record):
    def handle(request):
        seen, item = request.cookies.get("seen"), request.path.removeprefix("/item/")
        return page(f"Item {item}. Seen before: {seen}", headers={"Set-Cookie": f"seen={item}; Path=/"})

    recorded = record(serve({"/": "Home", "*": handle}), [goto("/item/1")], stop=False)
    shown = {(1, 2): "Item 2. Seen before: 1", (2,): "Item 2. Seen before: None", (2, 1): "Item 1. Seen before: 2"}
    for options in {"reset": "true"}, {}:
        with weblica.make(recorded.path, **options) as env:
            for items, text in shown.items():
                assert play(env, [goto(f"/item/{item}") for item in items])[0][-1].text == text


def test_an_old_and_a_new_password_in_each_others_fields_do_not_pass_for_the_grown_change(serve, record, monkeypatch):
    async def handle(request):
        form = await request.post()
        if "new_password" in form:
            return "Changed" if form["old_password"] == "the-real-one-7" else "Refused"
        fields = (
            "<input type=password name=old_password><input type=password name=new_password>"
            if request.path == "/change"
            else ""
        )
        return (
            f"<form method=post>{fields or '<input type=password name=p>'}<button>Go</button></form>" * (not form)
            or "In"
        )

    def reward(old, new):
        play(
            env,
            [
                fill("input", stand_in),
                ENTER,
                goto("/change"),
                fill("[name=old_password]", old),
                fill("[name=new_password]", new),
                ENTER,
            ],
        )
        return env.step(STOP)[1]

    monkeypatch.setenv("WEBLICA_PASSWORD", "the-real-one-7")
    path = record(serve({"*": handle}), [fill("input", "the-real-one-7"), ENTER], stop=False).path
    with Snapshot(path) as snapshot:
        stand_in = snapshot.manifest.visits[0].flow.steps[0].action.text
    instruction = f'The password is "{stand_in}". The new password is "Another-one-8".'
    checks = [{"kind": "text", "text": "Changed"}]
    task = weblica.Task(id="a", instruction=instruction, url="/", snapshot={"path": path}, checks=checks)
    with weblica.make(task, reset="true") as env:
        assert reward(stand_in, "Another-one-8") == 1
    with weblica.make(task, reset="true") as env:
        assert reward("Another-one-8", stand_in) == 0


def test_other_hosts_are_replayed_and_never_reached(serve, record):
    other = serve(
        {
            "/lib.js": lambda _: web.Response(text="document.title = 'Loaded'", content_type="text/javascript"),
            "*": "Private",
        }
    )
    origin = serve({"*": f"<script src={other.url}/lib.js></script>A page"})
    recorded = record(origin, stop=False)
    other.requests.clear()
    with weblica.make(recorded.path, reset="true") as env:
        assert play(env, [goto("/new")])[0][-1].title == "Loaded"
        assert env.step({"do": "goto", "url": f"{other.url}/private"})[4]["misses"]
    assert not other.requests


def test_the_manuals_example(site, capsys):
    code = example("app.md", "From a start command to an audited snapshot")
    run(code.replace('"gitea.wacz"', repr(str(site.path))).replace('"./serve.sh {port} {dir}"', repr(site.command())))
    assert "/explore/users', 'status': 200" in capsys.readouterr().out


KILLED = """
import sys, weblica
env = weblica.make(sys.argv[1], app=sys.argv[2])
for path in "/finished", "/unfinished":
    env.reset()
    env.step({"do": "goto", "path": path})
print(flush=True)
input()
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_signal_leaves_an_instance_or_loses_a_finished_visit(site, make, ending):
    command = [sys.executable, "-c", KILLED, site.path, site.command()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        job.stdout.readline()
        assert site.running
        job.send_signal(ending)
        job.wait()
    until(lambda: not site.running, "the instances to end")
    for left in site.path.parent.glob("*.partial"):
        assert invoke("recover", left).exit_code == 0
    assert not take(make(site.path), goto("/finished"))[1]["misses"]
