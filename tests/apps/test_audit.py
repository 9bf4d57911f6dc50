"""`weblica audit`, and the comparison of screens that it shares with an episode's move."""

import json
import shlex
import shutil

import pytest

import weblica
from tests.apps.conftest import sign_in, ticket
from tests.experiments.test_experiments import APP, BUY
from tests.support.command import invoke, refusal
from tests.support.steps import click, goto
from tests.support.ticket_app import PASSWORDS
from weblica.core.observation import Observation
from weblica.env.apps.screens import MaskedScreen
from weblica.http.findings import Findings
from weblica.http.rules import Rules
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.revise import set_rules


@pytest.fixture(scope="module")
def recorded_shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.wacz"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("weblica.recorder.experiments.budget.Budget.trials", 0)
        return weblica.record("http://127.0.0.1:{port}", path, flows=[{"steps": BUY}], explore=30, app=APP).path


@pytest.fixture
def shop(recorded_shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copy(recorded_shop, "my shop.wacz")


def audited(*arguments):
    result = invoke("audit", *arguments, "--json")
    return result.exit_code, json.loads(result.stdout)


def test_a_true_snapshot_passes_and_the_same_seed_plays_the_same_episodes(shop):
    (status, first), (_, second) = (audited(shop, "--app", APP + " {dir}", "--episodes", 6) for _ in range(2))
    assert (status, first["wrong"], first["episodes"]) == (0, 0, 6) and first["steps"] > 20
    assert first["missed"] == sum(miss["count"] for miss in first["misses"]) > 0
    assert first | {"report": ""} == second | {"report": ""}


def test_a_false_edit_is_caught_named_and_withdrawn(shop, tmp_path):
    with Snapshot(shop) as snapshot:
        rules = snapshot.rules
    false = json.loads(rules.findings.model_dump_json().replace("<b>$2", "<b>$99"))
    assert Findings.model_validate(false) != rules.findings
    set_rules(shop, Rules(rules.all, Findings.model_validate(false)))
    pages = [goto(f"/item/{number}") for number in range(1, 12)]
    solution = [*(click(step["selector"]) for step in BUY), *pages, {"do": "stop"}]
    task = weblica.Task(id="browse", instruction="Look.", url="/", snapshot={"path": shop}, solution=solution)
    weblica.save_tasks("tasks.jsonl", [task])

    status, found = audited(shop, "--app", APP, "--tasks", "tasks.jsonl")
    [screen] = found["wrong_screens"]
    assert (status, found["wrong"]) == (1, 1) and "the app shows '$2' and replay '$99'" in screen["difference"]
    [suspect] = screen["rests_on"]
    page = (tmp_path / found["report"]).read_text()
    assert page.count("<img") == 2 and "<rect" in page and "<del>$99</del>" in page and suspect["id"] in page
    assert audited(shop, "--app", APP, "--episodes", 8)[1]["wrong"]

    assert invoke(*shlex.split(suspect["withdraw"])[1:]).exit_code == 0
    status, found = audited(shop, "--app", APP, "--tasks", "tasks.jsonl")
    assert (status, found["wrong"], found["missed"]) == (0, 0, 1)
    assert "no rule, finding or visit" in refusal(2, "rules", shop, "--withdraw", suspect["id"])


def test_visitors_start_signed_in_only_where_the_password_is_given(site, tmp_path, monkeypatch):
    arguments = site.path, "-o", tmp_path / "audit.html", "--episodes", 3, "--steps", 1
    status, found = audited(*arguments, "--app", site.command("Goodbye"))
    assert status == 0 and "Set WEBLICA_PASSWORD" in found["notes"][0]
    monkeypatch.setenv("WEBLICA_PASSWORD", PASSWORDS["ada"])
    assert audited(*arguments, "--app", site.command())[0] == 0
    status, found = audited(*arguments, "--app", site.command("Goodbye"))
    assert status == 1 and "Goodbye" in found["wrong_screens"][0]["difference"]


def test_a_reward_that_the_app_would_not_pay_is_wrong_though_the_screens_agree(serve, record, tmp_path):
    stock = ["7 left"]
    recorded = record(serve({"/": "Shop", "/stock": lambda _: stock[0]}), [goto("/stock")], stop=False)
    stock[0], checks = "Sold out", [{"kind": "text", "text": "7 left", "at": "/stock"}]
    task = {"id": "a", "instruction": "Look.", "url": "/", "checks": checks, "solution": [{"do": "stop"}]}
    weblica.save_tasks(tmp_path / "t.jsonl", [weblica.Task(snapshot={"path": recorded.path}, **task)])
    found = weblica.audit(recorded.path, tmp_path / "a.html", reset="true", tasks=tmp_path / "t.jsonl")
    assert found.wrong == 1 and "'Reward:', the app shows '0" in found.wrong_screens[0]["difference"]


def test_a_grown_visit_that_no_longer_holds_is_named_and_withdrawn(serve, record, make, tmp_path):
    stock = ["7 left"]
    recorded = record(serve({"/": "<a href=/stock>Stock</a>", "/stock": lambda _: stock[0]}), stop=False)
    with weblica.make(recorded.path, reset="true") as env:
        env.reset()
        env.step(click("a"))
    stock[0] = "Sold out"
    [screen] = weblica.audit(recorded.path, tmp_path / "a.html", reset="true", episodes=1).wrong_screens
    assert invoke(*shlex.split(screen["rests_on"][0]["withdraw"])[1:]).exit_code == 0
    assert make(recorded.path).step(click("a"))[4]["misses"]


def test_what_differs_between_two_instances_is_no_wrong_screen(serve, record, tmp_path):
    offers = iter(["tea", "milk", "rice", "salt"] * 50)
    recorded = record(serve({"/": lambda _: f"On offer: {next(offers)}. Welcome."}), stop=False)
    assert weblica.audit(recorded.path, tmp_path / "audit.html", reset="true", episodes=3, steps=1).ok


def test_an_audit_with_no_app_or_a_failing_one_says_so(site, tmp_path):
    assert "with --app" in refusal(2, "audit", site.path)
    assert "no database" in refusal(
        1, "audit", site.path, "-o", tmp_path / "a.html", "--app", "echo no database; exit 3"
    )
    weblica.save_tasks(tmp_path / "t.jsonl", [site.task("a", [*sign_in(), *ticket("x")], "x", solution=None)])
    assert "has a solution" in refusal(2, "audit", site.path, "--app", "true", "--tasks", tmp_path / "t.jsonl")


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Saved 2027/01/04 13:07 by ada", "Saved 2027/03/09 09:41 by ada", True),
        ("Placed Jan. 4, 2027, 1:07 p.m. by you", "Placed March 9, 2027, noon by you", True),
        ("opened just now by ada", "opened 3 months ago by ada", True),
        ("Order 7c9e6679-7425-40de-944b-e07fc1f90ae7", "Order 550e8400-e29b-41d4-a716-446655440000", True),
        ("Page: 12ms Template: 3ms", "Page: 140ms Template: 11ms", True),
        ("Total $42.50", "Total $0.00", False),
        ("Order 100001", "Order 100002", False),
        ("3 unread", "2 unread", False),
        ("Call 1 202 555 0123", "Call 1 202 555 0199", False),
        ("Hello ada", "Hello bob", False),
    ],
)
def test_screens_agree_apart_from_clocks_and_drawn_ids(one, other, same):
    screens = (
        MaskedScreen.of(Observation(url="http://a/", title="", text=text, screenshot=b"")) for text in (one, other)
    )
    assert (next(screens) == next(screens)) == same
