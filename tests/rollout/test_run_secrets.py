"""No secret gets into a run or what is made of it, and its episodes still repeat."""

import base64
import json
import os
import random
import sqlite3
import zlib
from contextlib import closing
from urllib.parse import quote, quote_plus

import pytest
from aiohttp import web

import weblica
from tests.support.command import invoke
from tests.support.scripted_judge import judging
from tests.support.scripted_model import ScriptedModel, prompt_of
from tests.support.steps import click, fill, goto, take
from weblica.core.actions import parse_action
from weblica.env.web.env import take_typing
from weblica.rollout.redaction.text import StandIns, TextRedactor, in_reply, retyped
from weblica.snapshots.redaction import Mask
from weblica.train.config import validate_settings
from weblica.train.folder import TrainingFolder

PASSWORD = "Tr0ub4&dor x/29"
STOP = {"do": "stop"}
FORM = """<form method=post action=/in><input id=u name=user><input id=a name=a type=password>
    <button id=go>Go</button></form><button id=eye onclick="a.type = 'text'">Show</button>"""
WELCOME = [{"kind": "text", "text": "Welcome"}]


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def site(password):
    async def sign_in(request):
        return "Welcome" if (await request.post())["a"] == password else web.Response(status=403, text="No")

    return {"/": FORM, "/in": sign_in}


def sign_in(password):
    return [fill("#u", "admin"), fill("#a", password), click("#go")]


def keys(text):
    return [{"do": "press", "key": key} for key in text]


def written(*places):
    """All that the files hold, with a run's records unpacked."""
    content = b""
    for file in (file for place in places for file in (place, *place.rglob("*")) if file.is_file()):
        content += file.read_bytes()
        if file.suffix == ".sqlite":
            with closing(sqlite3.connect(file)) as database:
                rows = database.execute("select record from episodes union all select record from pages")
                content += b"".join(zlib.decompress(record) for (record,) in rows)
    return content.decode(errors="replace")


def leaks(secret, *places):
    content, encoded = written(*places), base64.b64encode(secret.encode()).decode()[:-4]
    forms = secret, quote(secret, safe=""), quote_plus(secret), secret.replace("&", "&amp;"), encoded
    return [form for form in forms if form in content]


def talking(plays):
    """A policy that says what it does, as a model would. `plays` has the actions for each instruction."""

    def act(view):
        action = plays[view.instruction][len(view.history)]
        return weblica.Decision((parse_action(action),), json.dumps(action), f"The task says: {view.instruction}")

    return act


def episodes_of(folder):
    with weblica.Run(folder) as run:
        return {episode.task_id: (run.task_of(episode), episode) for episode in run.episodes()}


def test_a_run_on_a_snapshot_has_no_password_and_repeats_without_it(serve, record, tmp_path, monkeypatch):
    snapshot, run = record(serve(site(PASSWORD)), sign_in(PASSWORD)).path, tmp_path / "run"
    told, variable = f"Sign in with {PASSWORD} please.", "Fr0m!env"
    plays = {
        f"Before anybody typed {PASSWORD}": [STOP],
        told: [*sign_in(PASSWORD), {"do": "stop", "answer": f"I used {PASSWORD}"}],
        "By keys.": [fill("#u", "admin"), click("#a"), *keys("Fr0x"), *keys(["Backspace", *"m!env", "Enter"]), STOP],
        "Sign in as admin with the password admin.": [*sign_in("admin"), STOP],
        "Guess.": [*sign_in("N0t-the-one"), STOP],
    }
    tasks = [
        weblica.Task(id=f"t{place}", instruction=instruction, snapshot=snapshot, checks=WELCOME, solution=actions)
        for place, (instruction, actions) in enumerate(plays.items())
    ]
    tasks[-1] = tasks[-1].model_copy(update={"solution": None})  # or its guess would stand in the task
    with monkeypatch.context() as changed:
        changed.setenv("WEBLICA_PASSWORD", variable)
        assert weblica.evaluate(tasks, talking(plays), run, envs=1, workers=0).success == 3
        stored = episodes_of(run)
        assert weblica.evaluate(tasks, talking(plays), run).resumed == 5 and episodes_of(run) == stored
        other = [tasks[0].model_copy(update={"instruction": f"After anybody typed {PASSWORD}"}), *tasks[1:]]
        with pytest.raises(weblica.InputError, match="other tasks"):
            weblica.evaluate(other, talking(plays), run)

    rerun = json.loads(invoke("rerun", run, "--json").stdout)
    assert (rerun["identical_episodes"], rerun["skipped"], rerun["notes"]) == (5, 0, [])
    exported = json.loads(invoke("sft", run, "-o", tmp_path / "rows.jsonl", "--json").stdout)
    assert (exported["episodes"], exported["skipped"]) == (3, []) and invoke("view", run).exit_code == 0
    for secret in (PASSWORD, variable, "N0t-the-one"):
        assert not leaks(secret, run, tmp_path / "rows.jsonl")
    assert run.stat().st_mode & 0o004, "a run on a redacted snapshot can be shared"

    task, episode = stored["t1"]
    stand_in = episode.turns[1].actions[0].text
    assert task.instruction == told.replace(PASSWORD, stand_in) and task.solution[1].text == stand_in
    assert json.loads(episode.turns[1].reply)["text"] == stand_in and episode.answer == f"I used {stand_in}"
    task, episode = stored["t2"]
    assert [json.loads(turn.reply) for turn in episode.turns[2:6]] == keys(t.actions[0].key for t in episode.turns[2:6])
    assert "Fr0" not in "".join(turn.actions[0].key for turn in episode.turns[2:-1])
    assert "m!env" not in "".join(action.key for action in task.solution[2:-1])
    task, episode = stored["t3"]
    user, short = (turn.actions[0].text for turn in episode.turns[:2])
    assert user == "admin" != short and task.instruction == f"Sign in as admin with the password {short}."


@pytest.mark.parametrize("keep_secrets", [True, False], ids=["recorded", "in a script"])
def test_a_password_that_only_the_snapshot_knows_is_taken_from_there(serve, record, tmp_path, keep_secrets):
    if keep_secrets:
        recorded = record(serve(site(PASSWORD)), sign_in(PASSWORD), keep_secrets=True)
    else:
        check = f"<script>go.onclick = () => (go.after(a.value === '{PASSWORD}' ? 'Welcome' : 'No'), false)</script>"
        recorded = record(serve({"/": FORM + check}))
    task = weblica.Task(id="t", instruction="Sign in.", snapshot=recorded.path, checks=WELCOME)
    run, rows = tmp_path / "run", tmp_path / "rows.jsonl"
    assert weblica.evaluate([task], talking({"Sign in.": [*sign_in(PASSWORD), STOP]}), run).success == 1
    assert invoke("rerun", run).exit_code == invoke("sft", run, "--text", "-o", rows).exit_code == 0
    assert not leaks(PASSWORD, run, rows) and episodes_of(run)["t"][1].stand_ins[0].text in rows.read_text()
    assert [not place.stat().st_mode & 0o077 for place in (run, rows)] == [keep_secrets] * 2


def test_a_live_run_is_private_and_keeps_no_secret_that_a_page_shows(serve, tmp_path):
    key, cookie, login = "k3y-0f-the-t3am", "s3ss10n-c00kie-77", "l0gin-w0rd"
    shown = {
        "/": FORM.replace("method=post", ""),
        "/in": lambda request: f"Welcome, {request.query['a']}",
        "/me": lambda request: f"<input value={request.headers['X-Api-Key']}> {request.cookies['session']}",
    }
    origin, run, rows = serve(shown), tmp_path / "run", tmp_path / "rows.jsonl"
    actions = [
        {"do": "fill", "element": 2, "text": PASSWORD},
        {"do": "click", "element": 4},
        {"do": "click", "element": 3},
        goto("/me"),
        {"do": "stop", "answer": f"{key} {cookie}"},
    ]
    task = weblica.Task(id="t", instruction=f"Use {PASSWORD}", url=origin.url.replace("//", f"//me:{login}@"))
    storage = {"cookies": [{"name": "session", "value": cookie, "domain": "127.0.0.1", "path": "/"}]}
    options = {"headers": {"X-Api-Key": key}, "storage_state": storage, "rate": 1000, "allow_writes": True}
    prompts = []
    with ScriptedModel(lambda body: prompts.append(prompt_of(body)) or judging()(body)) as server:
        judge, policy = weblica.Judge(server.model()), talking({task.instruction: actions})
        assert weblica.evaluate([task], policy, run, judge=judge, options=options, workers=1).success == 1
        assert invoke("judge", run, "--judge-base-url", server.url).exit_code == 0
    exported = json.loads(invoke("sft", run, "-o", rows, "--json").stdout)
    invoke("view", run, "-o", tmp_path / "out" / "report.html")

    made = [run, rows, tmp_path / "rows-images", *(tmp_path / "out").iterdir()]
    for secret in (PASSWORD, key, cookie, login):
        assert not leaks(secret, *made) and secret not in "".join(prompts)
    assert not [file for place in made for file in (place, *place.rglob("*")) if file.stat().st_mode & 0o077]
    screens = episodes_of(run)["t"][1].screens
    assert [screen.withheld for screen in screens] == [False, False, True, True, True, True]
    assert len(list(run.glob("screens/*/*"))) == 3 and (exported["rows"], exported["withheld_steps"]) == (2, 3)
    assert "Welcome, " in "".join(prompts), "the judge reads a screen that it may not see"


def test_what_goes_into_a_password_field_is_told_however_it_gets_there(serve, make):
    page = """<input id=u><input id=a type=password maxlength=6><input id=b type=password>
        <button id=eye onclick="b.type = 'text'">Show</button><input id=c style="-webkit-text-security: disc">
        <div id=host></div><script>host.attachShadow({mode: 'open'}).innerHTML = '<input id=d type=password>'</script>
        <div id=shut></div><script>const root = shut.attachShadow({mode: 'closed'});
        root.innerHTML = '<input><input type=password>'; shut.onclick = () => root.firstChild.focus()</script>
        <iframe srcdoc="<input id=e type=password>"></iframe><form action=/next><input id=f type=password></form>"""
    env = make(serve({"/": page, "/next": "Next"}))
    cases = [
        (fill("#u", "ada"), []),
        (fill("#a", "sesame open"), ["sesame"]),
        (click("#eye"), []),
        (fill("#b", "shown"), ["shown"]),
        ({"do": "press", "key": "Shift+Digit1"}, ["shown!"]),
        (fill("#c", "masked"), ["masked"]),
        (fill("#d", "shadow"), ["shadow"]),
        (click("#shut"), []),
        ({"do": "type", "text": "ada"}, []),
        (*keys(["Tab"]), []),
        ({"do": "type", "text": "closed"}, ["closed"]),
        (fill("#e", "framed"), ["framed"]),
        ({"do": "type", "selector": "#f", "text": "пароль1\n"}, ["пароль1"]),
    ]
    for action, passwords in cases:
        take(env, action)
        assert [entry.password for entry in take_typing(env._inner).entries] == passwords, action


def test_the_miss_log_has_no_secret_and_is_private(serve, record, make, tmp_path, monkeypatch):
    monkeypatch.setenv("WEBLICA_PASSWORD", "Fr0m!env")
    page = "<input id=a type=password><button id=b onclick=\"fetch('/x?v=' + btoa(a.value)); fetch('/y')\">b</button>"
    env = make(record(serve({"/": page})), miss_log=(log := tmp_path / "misses.jsonl"))
    take(env, click("#a"), *keys("Sesame-77"), click("#b"), goto("/?next=Fr0m%21env"))
    [line] = map(json.loads, log.read_text().splitlines())
    assert line["url"].endswith("/y") and line["actions"] == [click("#a"), click("#b")]
    assert not log.stat().st_mode & 0o077


def test_a_training_folder_has_no_login_of_its_sampler(tmp_path):
    folder = TrainingFolder(tmp_path)
    folder.store(validate_settings({"model": "any", "sampler.url": "http://me:s3cr3t-word@localhost:8000"}))
    assert folder.stored()["sampler.url"] == "http://localhost:8000"


def test_stand_ins_are_as_long_and_part_where_their_passwords_do():
    chance = random.Random(0)
    for _ in range(200):
        passwords = {"".join(chance.choices("aB3", k=chance.randint(1, 5))) for _ in range(6)}
        stand_ins = StandIns()
        for password in passwords:
            stand_ins.add([password])
        for one in passwords:
            assert len(stand_ins[one]) == len(one) and stand_ins[one] != one
            for other in passwords:
                assert len(os.path.commonprefix([one, other])) == len(
                    os.path.commonprefix([stand_ins[one], stand_ins[other]])
                )


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("Sign in as admin with the password admin.", "Sign in as admin with the password xkqzm."),
        ("Benutzer admin, Passwort: admin", "Benutzer admin, Passwort: xkqzm"),
        ("/in?password=admin&user=admin", "/in?password=xkqzm&user=admin"),
        ("Open the admin page, or the password administration", None),
    ],
)
def test_a_plain_password_is_replaced_only_where_it_stands_as_one(text, hidden):
    assert TextRedactor({"admin": "xkqzm"}, Mask()).prose(text) == (hidden or text)


def test_a_reply_and_a_solution_keep_all_but_what_they_type():
    assert (
        in_reply('{"do": "press", "key": "1", "element": 1}', "1", "7") == '{"do": "press", "key": "7", "element": 1}'
    )
    assert in_reply('{"x": 5, "key": "x"}', "x", "q") == '{"x": 5, "key": "q"}'
    actions = [parse_action(one) for one in (fill("#u", "abc"), *keys("ab"), {"do": "type", "text": "c\n"})]
    assert [getattr(one, "text", None) or one.key for one in retyped(actions, "abc", "xyz")] == ["abc", "x", "y", "z\n"]
