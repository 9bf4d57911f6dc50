"""Which passwords sign in on replay."""

from itertools import product

import pytest
from aiohttp import web

import weblica
from tests.support.origin import Origin
from tests.support.steps import BACK, click, fill
from weblica import Task
from weblica.snapshots.format.reader import Snapshot
from weblica.tasks.passwords import accepted_passwords, misplaced_passwords, stated_passwords

REAL = "Tr0ub4dor-xk29"
SCRIPTED = """<input id=p type=password><input id=again type=password><p id=out></p>
<button id=hash>Hash</button><button id=basic>Basic</button><button id=change>Change</button><script>
const show = async (sent) => out.textContent = (await sent).ok ? "Welcome" : "Refused";
hash.onclick = async () => {
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(p.value));
  const proof = [...new Uint8Array(digest)].map(byte => byte.toString(16).padStart(2, 0)).join("");
  show(fetch("/hash", {method: "POST", body: JSON.stringify({proof})}));
};
basic.onclick = () => show(fetch("/basic", {headers: {Authorization: "Basic " + btoa("ada:" + p.value)}}));
change.onclick = () =>
  show(fetch("/change", {method: "POST", body: JSON.stringify({password: p.value, password_again: again.value})}));
</script>"""


async def login(request):
    return "Welcome" if (await request.post())["password"] == REAL else web.Response(status=401, text="Wrong password")


def form(action):
    return f"<form method=post action={action}><input id=p type=password name=password><button>Go</button></form>"


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    routes = {"/": form("/login"), "/tried": form("/tried/login"), "/scripted": SCRIPTED}
    origin = Origin(routes | {"/login": login, "/tried/login": login, "*": {}})
    typed = [fill("#p", REAL), fill("#again", REAL)]
    flows = [
        {"steps": [typed[0], click("button")]},
        {"start": "/tried", "steps": [fill("#p", "mistaken-1"), click("button"), BACK, typed[0], click("button")]},
        *({"start": "/scripted", "steps": [*typed, click(button)]} for button in ("#hash", "#basic", "#change")),
    ]
    recorded = weblica.record(origin.url, tmp_path_factory.mktemp("in") / "in.wacz", flows=flows)
    origin.stop()
    return recorded.path


def task_on(snapshot, instruction="Sign in as ada.", url="/"):
    checks = [{"kind": "text", "text": "Welcome"}]
    return Task(id="t", instruction=instruction, snapshot=snapshot, url=url, checks=checks)


def signs_in(env, password, button="button", again=None, start=None):
    env.reset()
    actions = [{"do": "goto", "path": start}] if start else []
    actions += [fill("#p", password), *[fill("#again", again)] * (again is not None), click(button)]
    return ["Welcome" in env.step(action)[0].text for action in actions][-1]


def test_in_a_task_only_its_own_passwords_sign_in(snapshot, monkeypatch):
    with Snapshot(snapshot) as opened:
        stand_in = opened.manifest.visits[0].flow.steps[0].action.text
    monkeypatch.setenv("WEBLICA_PASSWORD", "from-the-shell")
    with weblica.make(task_on(snapshot, "Sign in as ada with the password hunter2.")) as env:
        assert all(signs_in(env, password) for password in (stand_in, "hunter2", "from-the-shell"))
        assert not any(signs_in(env, password) for password in ("", "hunter", "ada", REAL))
        for action in (BACK, fill("#p", "hunter2"), click("button")):
            env.step(action)
        assert env.step({"do": "stop"})[1] == 1, "a wrong try changes nothing on the site"


def test_an_old_and_a_new_password_keep_their_places(serve, record):
    change = "<form method=post action=/change><input id=p type=password name=old><input id=n type=password name=new>"
    site = serve({"/": form("/login"), "/login": change + "<button>Go</button></form>", "/change": "Welcome"})

    def steps(old, new, first):
        return [fill("#p", first), click("button"), fill("#p", old), fill("#n", new), click("button")]

    recorded = record(site, steps(REAL, "An0ther-real", REAL))
    task = task_on(recorded.path, 'Sign in with the password "old-1x", and change the password to "new-2y".')
    paid = []
    with weblica.make(task) as env:
        for old, new, first in product(("old-1x", "new-2y"), repeat=3):
            env.reset()
            if [env.step(action)[1] for action in [*steps(old, new, first), {"do": "stop"}]][-1]:
                paid.append((old, new, first))
    assert paid == [("old-1x", "new-2y", "old-1x")]


@pytest.mark.parametrize(
    ("instruction", "for_ada", "for_bob"),
    [
        ("Sign in as ada with the password one-1x, then as bob with the password two-2y.", {"two-2y"}, {"one-1x"}),
        ("With the password two-2y sign in as Bob, and with the password one-1x as ada.", {"two-2y"}, {"one-1x"}),
        ("Set the new password two-2y for ada, whose password is one-1x.", {"two-2y"}, {"two-2y"}),
        ("Tell bob. Sign in as ada with password one-1x, and change the password to two-2y.", {"two-2y"}, {"two-2y"}),
        ("Sign in as zed with the password two-2y, then as ada with the password one-1x.", {"two-2y"}, set()),
        ("Write to bob, as ada with the password one-1x.", set(), set()),
        ("Open the password page. Sign in as ada with the password one-1x.", set(), set()),
        ("Sign in as ada with the password one-1x. Use that password to confirm.", set(), set()),
    ],
)
def test_each_password_of_a_task_signs_in_for_its_own_account(instruction, for_ada, for_bob):
    task = Task(id="t", instruction=instruction, url="https://example.org/")
    misplaced = set(misplaced_passwords(task, {"A": "ada", "B": "bob"}))
    refused = [{each for each in ("one-1x", "two-2y") if (stand_in, each) in misplaced} for stand_in in "AB"]
    assert refused == [for_ada, for_bob]


def test_and_so_does_each_of_the_environment(monkeypatch):
    monkeypatch.setenv("WEBLICA_PASSWORD_ADA", "one-1x")
    monkeypatch.setenv("WEBLICA_PASSWORD_BOB", "two-2y")
    task = Task(id="t", instruction="Sign in.", url="https://example.org/")
    assert misplaced_passwords(task, {"A": "ada", "B": "bob"}) == (("A", "two-2y"), ("B", "one-1x"))


def test_outside_a_task_any_password_signs_in_but_an_empty_one(snapshot):
    with weblica.make(snapshot) as env:
        assert signs_in(env, "a guess") and not signs_in(env, "")
        for button in ("#hash", "#basic"):
            assert not signs_in(env, "", button, start="/scripted")
        assert signs_in(env, "one", "#change", again="one", start="/scripted")
        assert not signs_in(env, "one", "#change", again="two", start="/scripted")


@pytest.mark.parametrize("button", ["#hash", "#basic"])
def test_however_the_page_sends_it(snapshot, button):
    with weblica.make(task_on(snapshot, "The password is hunter2", "/scripted")) as env:
        assert signs_in(env, "hunter2", button) and not signs_in(env, "hunter3", button)


def test_a_wrong_password_gets_the_refusal_that_was_recorded(snapshot):
    with weblica.make(task_on(snapshot, "The password is hunter2", "/tried")) as env:
        assert signs_in(env, "hunter2")
        env.reset()
        env.step(fill("#p", "hunter3"))
        observation, *_, info = env.step(click("button"))
        assert observation.text == "Wrong password" and not info["misses"]


@pytest.mark.parametrize(
    ("instruction", "password"),
    [
        ("Sign in as ada with password hunter2 and open Orders.", "hunter2"),
        ("Sign in as ada. The password is opensesame.", "opensesame"),
        ("Sign in as ada (password: s3cret!).", "s3cret!"),
        ("Sign in as ada, password 'two words', and look.", "two words"),
        ("Sign in as ada with the password p@ss.w0rd!.", "p@ss.w0rd!"),
        ("Sign in as ada/opensesame and look", "opensesame"),
        ("Sign in (ada/Tr0ub4dor-x9) and look", "Tr0ub4dor-x9"),
        ("Sign in as ada with Tr0ub4dor-xk29.", "Tr0ub4dor-xk29"),
        ('Sign in as ada with "opensesame".', "opensesame"),
        ("Sign in: das Passwort für ada lautet Geheim123.", "Geheim123"),
        ("Sign in: войдите как ada, пароль «кошка».", "кошка"),
        ("Sign in: adaとしてパスワードはabc123でログイン", "abc123"),
    ],
)
def test_the_passwords_that_stand_in_an_instruction(instruction, password):
    accepted = accepted_passwords(Task(id="t", instruction=instruction, url="https://example.org/"))
    assert password in accepted and not {"Sign", "in", "ada", "", "look"} & set(accepted)


def test_those_of_the_address_and_the_solution():
    solution = [fill("#u", "ada"), fill("#p", "opensesame"), click("button"), {"do": "stop"}]
    task = Task(id="t", instruction="Sign in.", url="https://team:s%40fe@example.org/", solution=solution)
    assert accepted_passwords(task) == ("s@fe", "opensesame")


@pytest.mark.parametrize(
    ("instruction", "stated"),
    [
        ("Sign in as user123. The password for user123 is hunter2.", ["hunter2"]),
        ("Sign in (password: s3cret!) as ada99", ["s3cret!"]),
        ("Melde dich an, das Passwort ist „Geheim123“.", ["Geheim123"]),
        ('Click "Forgot password" B-2041, and reset the password of user123.', []),
        ("Open the password 'Policy 2027'.", []),
    ],
)
def test_only_what_an_instruction_gives_as_a_password_is_hidden_as_one(instruction, stated):
    assert list(stated_passwords(instruction)) == stated
