"""Task files, and the reward of an environment made from a task."""

import json
import shutil

import pytest

import weblica
from tests.support.command import invoke
from tests.support.origin import Origin
from tests.support.paths import STORED
from tests.support.steps import WAIT, click, fill, goto, take
from weblica import Task
from weblica.snapshots.library.library import add_to_library

SHOP = {
    "/": """<a href="/item?id=7">Kettle</a><form method=post action=/order><input name=who><button>Order</button></form>""",
    "/item": "<h1>Kettle</h1><p>$25</p><button onclick=\"localStorage.cart='[7]'; this.textContent='Added'\">Add</button>",
    "/order": "Thank you",
}
STOP = {"do": "stop"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    origin = Origin(SHOP)
    flows = [{"steps": [click("a")]}, {"steps": [fill("input", "Ada"), click("button")]}]
    recorded = weblica.record(origin.url, tmp_path_factory.mktemp("shop") / "shop.wacz", flows=flows)
    origin.stop()
    return recorded.path


def task_on(snapshot, *checks, **fields):
    return Task(id="t", instruction="Do it", snapshot=snapshot, checks=checks, **fields)


def reward_of(task, *actions, answer=None):
    with weblica.make(task) as env:
        assert env.reset()[1]["instruction"] == "Do it"
        assert all(env.step(action)[1] == 0 for action in actions)
        _, reward, terminated, truncated, info = env.step({"do": "stop", "answer": answer})
        assert terminated and not truncated and info["success"] == bool(reward)
        return reward


ADD = [click("a"), click("button")]


@pytest.mark.parametrize(
    ("check", "right", "wrong"),
    [
        ({"kind": "url", "url": "/item?id=7"}, [click("a")], [goto("/item?id=70")]),
        ({"kind": "text", "text": "added"}, ADD, [click("a")]),
        (
            {
                "kind": "text",
                "text": "Kettle",
                "match": "exact",
                "expression": "document.querySelector('h1').innerText",
            },
            [click("a")],
            [],
        ),
        ({"kind": "text", "text": "7", "expression": "localStorage.cart", "at": "/"}, ADD, []),
        ({"kind": "storage", "key": "cart", "value": [7]}, [*ADD, {"do": "back"}], [click("a")]),
        ({"kind": "script", "expression": "document.querySelector('h1')"}, [click("a")], []),
        (
            {"kind": "request", "url": "/order", "fields": {"form.who": "ada"}},
            [fill("input", "Ada"), click("button")],
            [fill("input", "Grace"), click("button")],
        ),
        ({"kind": "any", "of": [{"kind": "url", "url": "/x"}, {"kind": "text", "text": "$25"}]}, [click("a")], []),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) else "",
)
def test_each_kind_of_check_pays_only_when_met(shop, check, right, wrong):
    assert (reward_of(task_on(shop, check), *right), reward_of(task_on(shop, check), *wrong)) == (1, 0)


def test_a_request_field_that_could_never_be_sent_is_refused(tmp_path):
    check = {"kind": "request", "url": "/order", "fields": {"who": "Grace"}}
    task = {"id": "a", "instruction": "Order", "url": "https://example.org/", "checks": [check]}
    (file := tmp_path / "tasks.jsonl").write_text(json.dumps(task))
    with pytest.raises(weblica.InputError, match=r"line 1.*as in form\.who"):
        weblica.load_tasks(file)


def test_nothing_is_absent_from_a_page_that_was_not_recorded(shop):
    checks = [{"kind": "text", "text": "Sold out", "match": "absent", "at": at} for at in ("/", "/other")]
    assert [reward_of(task_on(shop, check)) for check in checks] == [1, 0]


def test_all_checks_must_hold(shop):
    task = task_on(
        shop, {"kind": "answer", "type": "money", "expected": "25"}, {"kind": "text", "text": "$25"}, url="/item?id=7"
    )
    assert [
        reward_of(task, answer="$25.00"),
        reward_of(task, answer="26"),
        reward_of(task, goto("/"), answer="25"),
    ] == [1, 0, 0]


@pytest.mark.parametrize("expression", ["missing()", "Promise.resolve(false)", "() => false", "NaN", "for (;;);"])
def test_a_script_without_a_verdict_pays_nothing(shop, expression, monkeypatch):
    monkeypatch.setattr("weblica.env.web.page_state.SCRIPT_PATIENCE_S", 1)
    assert reward_of(task_on(shop, {"kind": "script", "expression": expression})) == 0


def test_on_a_live_page_a_script_may_only_read(serve):
    origin = serve(SHOP)

    def reward(expression):
        return reward_of(
            Task(id="t", instruction="Do it", url=origin.url, checks=[{"kind": "script", "expression": expression}])
        )

    assert reward("document.querySelector('a').textContent.includes('Kettle')") == 1
    assert reward("navigator.sendBeacon('/order')") == 0 and "POST /order" not in origin.requests


def test_the_step_limit_truncates_without_reward(shop):
    with weblica.make(task_on(shop, {"kind": "text", "text": "Kettle"}), max_steps=2) as env:
        env.reset()
        env.step("nonsense")
        with env.fork() as twin:
            assert twin.step(STOP)[1] == 1
        assert env.step(WAIT)[1:4] == (0, False, True)
        with pytest.raises(weblica.WeblicaError, match="reset"):
            env.step(STOP)


def test_without_checks_only_a_judge_can_tell(shop):
    with weblica.make(task_on(shop, clock="2020-02-03T04:05:06")) as env:
        env.reset()
        assert take(env, click("a"))[1]["points"] and env.step(STOP)[4]["success"] is None


def test_a_task_sets_the_clock_and_zone(shop):
    check = {"kind": "script", "expression": "new Date().toString().startsWith('Sun Feb 02 2020 20:05')"}
    assert reward_of(task_on(shop, check, clock="2020-02-03T04:05:06", timezone="America/Los_Angeles")) == 1


def test_a_task_file_of_version_1_opens_and_moves_with_its_snapshot(tmp_path):
    first, second = weblica.load_tasks(STORED / "tasks-1.jsonl")
    assert (first.difficulty, first.band, first.solution[-1].answer) == (2, "easy", "7")
    assert (second.url, second.site, second.solution) == ("https://www.example.com/", "example.com", None)
    (tmp_path / "a").mkdir()
    shutil.copy(first.snapshot.path, moved := tmp_path / "a" / "shop.wacz")
    tasks = [first.model_copy(update={"snapshot": first.snapshot.model_copy(update={"path": moved})}), second]
    weblica.save_tasks(tmp_path / "a" / "tasks.jsonl", tasks)
    assert weblica.load_tasks(tmp_path / "a") == tasks
    assert weblica.load_tasks((tmp_path / "a").rename(tmp_path / "b"))[0].snapshot.path == tmp_path / "b" / "shop.wacz"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n\r\n"), ("utf-8", "\r")])
def test_a_task_file_as_people_save_it(tmp_path, encoding, newline):
    line = json.dumps({"id": 1, "instruction": "Café\u2028time", "url": "example.com"}, ensure_ascii=False)
    (tmp_path / "t.jsonl").write_bytes(f"{newline}{line} {newline}".encode(encoding))
    assert weblica.load_tasks(tmp_path / "t.jsonl") == [Task(id="1", instruction="Café\u2028time", url="example.com")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3.*Upgrade"),
        ({"id": "a"}, "line 1 has the id 'a' too"),
        ({"url": None}, "snapshot or a url"),
        ({"url": "file:///etc/passwd"}, "not a web address"),
        ({"chekcs": []}, "chekcs"),
        ({"checks": [{"kind": "python", "code": "1"}]}, "'answer', 'url'"),
        ({"checks": [{"kind": "answer", "type": "date", "expected": "03/04/2027"}]}, "one clear date"),
        ({"solution": [{"do": "wait"}]}, "must end with"),
        ({"solution": [{"do": "fly"}]}, "must be one of click"),
        ({"rubric": [{"facts": []}]}, "rubric.0.facts"),
    ],
)
def test_a_bad_task_is_named_by_its_line(tmp_path, change, message):
    good = {"id": "a", "instruction": "Look", "url": "https://example.com"}
    (tmp_path / "t.jsonl").write_text(f"{json.dumps(good)}\n\n{json.dumps(good | {'id': 'b'} | change)}\n")
    with pytest.raises(weblica.InputError, match=f"line 3.*{message}"):
        weblica.load_tasks(tmp_path / "t.jsonl")


def test_a_broken_task_is_no_failure_of_the_agent(shop):
    with weblica.make(task_on(shop, {"kind": "script", "expression": "document.title.includes('a'"})) as env:
        env.reset()
        assert "not valid JavaScript" in env.step(STOP)[4]["env_error"]
    assert reward_of(task_on(shop, {"kind": "script", "expression": "JSON.parse('{')"})) == 0
    with weblica.make(task_on(shop, url="/absent")) as env, pytest.raises(weblica.EnvError, match="lacks the start"):
        env.reset()


def test_a_task_may_name_a_snapshot_in_the_library_and_its_file_can_be_viewed(shop, tmp_path):
    add_to_library(shop, "kettles")
    (tmp_path / "t.jsonl").write_text('{"id": "a", "instruction": "Admire the kettle", "snapshot": "kettles"}')
    with weblica.make(weblica.load_tasks(tmp_path / "t.jsonl")[0]) as env:
        assert "Kettle" in env.reset()[0].text
    assert invoke("view", tmp_path / "t.jsonl", "-o", tmp_path / "t.html").exit_code == 0
    assert "Admire the kettle" in (tmp_path / "t.html").read_text()
    with pytest.raises(weblica.InputError, match="load_tasks"):
        weblica.make(tmp_path / "t.jsonl")
