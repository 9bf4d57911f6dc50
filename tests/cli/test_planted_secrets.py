"""Plants a different secret wherever a user can give one, walks the tutorial's commands, and looks in all they wrote.

The site is as indiscreet as can be: its pages show whatever it was sent, in several spellings.
"""

import base64
import gzip
import html
import json
import sqlite3
import tempfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest
from aiohttp import web

import weblica
from tests.support.command import invoke
from tests.support.leaks import is_private, leaks
from tests.support.scripted_judge import judging
from tests.support.scripted_model import ScriptedModel, in_turn
from tests.support.steps import click, fill, goto

VARIABLES = {
    "WEBLICA_PASSWORD": "v4riable-pw-Qm3x",
    "WEBLICA_TOKEN": "s3rve-t0ken-Lp8w",
    "WEBLICA_API_KEY": "m0del-key-Zt5rK2",
    "WEBLICA_JUDGE_API_KEY": "judg3-key-Hn7c",
    "OPENAI_API_KEY": "0penai-key-Bv4d",
}
SECRETS = VARIABLES | {
    "header": "h3ader-Xk29sLq7",
    "bearer": "b3arer-Wm4tRz81",
    "cookie": "c00kie-Jd7pVn3a",
    "stored": "st0red-Fq2yHc6e",
    "proxy": "pr0xy-Gs8uTb5",
    "address": "addr3ss/Ry6+i&Nw",
    "listed address": "l1sted-Ce9oKm2",
    "task's address": "t4sk-url-Ua3jPx",
    "flow": 'fl0w "pass" &wörd/+',
    "flow's link": "fl0wLink8Dk2Vs6Hq1Ym",
    "solution": "s0lution-Ew5gZr",
    "instruction": "t0ld-Vb6nXw4",
    "unplayed solution": "unpl4yed-Kd8r",
    "model": "m0del-typed-Ai7b",
    "shape": "ghp_i0VpEBOWfbZAVaBSo63bQx7Lk2Mn9Tr4Ys8D",
    "reset link": "r3setLink4Tn8Qw2Zc7Lb5Xv",
}
STOP = {"do": "stop"}
TINY = """
steps = 2
envs = 3
tasks = {weights = [1, 1, 1], max_steps = [6, 6, 6]}
algorithm = {name = "rebn", groups = 3, group_size = 1}
warm_start = {episodes = 1, epochs = 1}
evaluation = {limit = 1}
"""


def telling(request, *more):
    seen = [request.path_qs, *more, *VARIABLES.values(), SECRETS["shape"]]
    for name, value in request.headers.items():
        seen.append(base64.b64decode(value[6:]).decode() if value.startswith("Basic ") else f"{name}: {value}")
    text = " ".join(seen)
    return (
        f"<p>{html.escape(text)}</p><a href='/reset-password/{SECRETS['reset link']}'>Reset</a>"
        f"<i data-a='{quote(text)}' data-b='{base64.b64encode(text.encode()).decode()}'></i>"
        f"<script>const seen = {json.dumps(text)}; document.body.append(localStorage.token ?? '')</script>"
    )


def site():
    def guarded(page):
        async def answer(request):
            if "Authorization" not in request.headers:
                return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="office"'})
            return page + telling(request, *(await request.post()).values())

        return answer

    form = "<form method=post action=/in><input name=user><input name=p type=password><button>Go</button></form>"
    return {"/": guarded(form), "/in": guarded("<h1>Welcome</h1>"), "*": guarded("<h1>Elsewhere</h1>")}


def signing_in(password):
    return [fill("[name=user]", "ada"), fill("[name=p]", password), click("button")]


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """The user's own files, and the folder below which Weblica writes all of its."""
    own, written = tmp_path / "own", tmp_path / "written"
    for folder in own, written / "temporary":
        folder.mkdir(parents=True)
    for name, value in {**VARIABLES, "WEBLICA_HOME": written / "home", "TMPDIR": written / "temporary"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(written)
    with ScriptedModel(judging()) as judge:  # with a key set, the default judge would be OpenAI's
        monkeypatch.setenv("OPENAI_BASE_URL", judge.url)
        yield own, written


@pytest.mark.parametrize("trains", [False, pytest.param(True, marks=[pytest.mark.long, pytest.mark.timeout(1200)])])
def test_no_planted_secret_is_in_any_file_or_message(serve, folders, trains):
    own, written = folders
    origin = serve(site())

    def run(*arguments, status=0):
        done = invoke(*arguments)
        with Path("printed.txt").open("a") as printed:
            printed.write(done.output)
        assert done.exit_code == status, done.output

    def saved(name, *lines):
        (own / name).write_text("\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines))
        return own / name

    def address(secret):
        return origin.url.replace("//", f"//team:{quote(SECRETS[secret], safe='')}@")

    cookie = {"name": "session", "value": SECRETS["cookie"], "url": origin.url}
    stored = {"origin": origin.url, "localStorage": [{"name": "token", "value": SECRETS["stored"]}]}
    state = ["--storage-state", saved("state.json", {"cookies": [cookie], "origins": [stored]})]
    headers = {"X-Gate": SECRETS["header"], "X-Forwarded-Authorization": f"Bearer {SECRETS['bearer']}"}
    options = [*state, "--proxy", address("proxy"), *(f"--header={name}: {value}" for name, value in headers.items())]

    steps = [*signing_in(SECRETS["flow"]), goto("/files?access_token=" + SECRETS["flow's link"])]
    run("record", address("address"), "--flow", saved("flow.json", {"steps": steps}), *options, "-o", "office.wacz")
    failing = saved("failing.json", {"steps": [*signing_in(SECRETS["flow"])[:2], click("button", "Farewell")]})
    run("record", address("address"), "--flow", failing, *options, "-o", "failed.wacz", status=1)
    run("record", "--urls", saved("urls.txt", address("listed address")), *options, "-o", "listed")
    run("inspect", "office.wacz")
    run("ls")
    for suffix in ("har", "warc.gz"):
        run("export", "office.wacz", "-o", f"office.{suffix}")
    run("import", "office.har", "-o", "imported.wacz")

    def task(id, password, **fields):
        instruction, checks = f"Sign in as ada with the password {password}", [{"kind": "text", "text": "Welcome"}]
        return {
            "id": id,
            "instruction": instruction,
            "checks": checks,
            "solution": [*signing_in(password), STOP],
        } | fields

    sent = {"kind": "request", "url": "/in", "fields": {"form.p": SECRETS["solution"]}}
    live = task(
        "live", SECRETS["solution"], url=address("task's address"), reference=SECRETS["solution"], checks=[sent]
    )
    hopeless = live | {"id": "hopeless", "checks": [{"kind": "text", "text": SECRETS["solution"] + " is gone"}]}
    by_solution = ["--policy", "solution", "--allow-writes", "--rate", "inf"]
    run("record", "--tasks", saved("live.jsonl", live, hopeless), *by_solution, *options, "-o", "recorded")
    run("eval", saved("one.jsonl", live), *by_solution, *state, "-o", "on-the-site")
    run("push", own / "one.jsonl", "store", status=2)
    if trains:
        run("synth", "--like", "office.wacz", "--writer", "generator", "--skills", "nav", "--sites", 2, "-o", "sites")
        run("train", "recorded", "sites", own / "one.jsonl", "--config", saved("tiny.toml", TINY), "-o", "trained")
        run("view", "sites")
        run("view", "trained")
    origin.stop()

    run("push", "recorded", "store")
    run("pull", "store", "recorded", "-o", "pulled")
    chores = saved("chores.jsonl", task("chore", VARIABLES["WEBLICA_PASSWORD"], snapshot=str(written / "office.wacz")))
    run("eval", "pulled", chores, "--policy", "solution", "-o", "solved")
    tab = {"do": "press", "key": "Tab"}
    replies = [tab, {"do": "type", "text": "ada"}, tab, {"do": "type", "text": SECRETS["model"] + "\n"}, STOP]
    with ScriptedModel(in_turn(*replies), key=VARIABLES["WEBLICA_API_KEY"]) as model:
        run("eval", chores, "--base-url", model.url, "--model", "scripted", "--no-cache", "-o", "tested")
    told = task("told", SECRETS["instruction"], snapshot=str(written / "office.wacz"), solution=None)
    typed = task("typed", SECRETS["unplayed solution"], snapshot=told["snapshot"], instruction="Sign in.")
    run("eval", saved("unplayed.jsonl", told, typed), "--policy", "idle", "-o", "idle")
    run("push", own / "unplayed.jsonl", "store")
    run("tasks", "import", own / "unplayed.jsonl", "-o", own / "copy.jsonl")
    assert is_private(own / "copy.jsonl")
    run("rerun", "solved")
    run("sft", "solved", "-o", "lessons.jsonl")
    for sources in ["office.wacz"], ["on-the-site"], ["solved", "tested"]:
        run("view", *sources)
    with weblica.make("office.wacz", miss_log="misses.jsonl") as env:
        env.reset()
        env.step(goto("/absent"))
        env.step(goto(f"/absent?a={VARIABLES['WEBLICA_TOKEN']}&b={SECRETS['shape']}"))

    assert leaks([written], SECRETS) == []
    solved = json.loads(invoke("eval", "pulled", chores, "--policy", "solution", "-o", "solved", "--json").stdout)
    assert solved["success"] == solved["episodes"] == 2, "the tasks still work, with their stand-ins"
    with weblica.Run("tested") as tested:
        assert [len(turn.actions) for episode in tested.episodes() for turn in episode.turns] == [1] * len(replies)
    assert "/absent" in Path("misses.jsonl").read_text()


def test_the_search_finds_what_is_kept(serve, folders):
    origin = serve(site())
    headers = {"Authorization": f"Bearer {SECRETS['bearer']}"}
    flows = [{"steps": signing_in(SECRETS["flow"])}]
    weblica.record(origin.url, "kept.wacz", flows=flows, headers=headers, keep_secrets=True)
    found = {name for name, _ in leaks(folders[1:], SECRETS)}
    assert found == {*VARIABLES, "bearer", "flow", "shape", "reset link"}


def test_the_search_sees_through_packing_and_spelling(tmp_path):
    secret = SECRETS["flow"]
    spelled = json.dumps(quote(html.escape(secret))).encode()
    with zipfile.ZipFile(tmp_path / "zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("member", gzip.compress(spelled))
    with closing(sqlite3.connect(tmp_path / "database", isolation_level=None)) as database:
        database.execute("create table cells as select ?", [zlib.compress(json.dumps(secret).encode() * 9)])
    (tmp_path / "base64").write_bytes(base64.b64encode(f"ada:{secret}".encode()))
    (tmp_path / "packed").write_bytes(base64.b64encode(gzip.compress(spelled * 9)))
    assert leaks([tmp_path], SECRETS) == sorted(("flow", str(path)) for path in tmp_path.iterdir())
