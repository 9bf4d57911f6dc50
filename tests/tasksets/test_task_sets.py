"""`weblica tasks stats`, `split`, `rubric` and `decompose`."""

import asyncio
import json
import signal

from hypothesis import given, settings, strategies as st

import weblica
from tests.support.command import invoke, refusal, running
from tests.support.scripted_model import ScriptedModel, Status, prompt_of
from weblica import Task
from weblica.tasks.decompose import MOST_CHILDREN, child_count, children, subsets

KETTLE = Task(
    id="kettle",
    instruction="Find a steel kettle under $40 rated 4+, and give its warranty and delivery terms.",
    url="https://shop.example/",
    rubric=[
        {"id": "A", "facts": ["steel", "under $40", "rated 4+"]},
        {"id": "B", "facts": ["warranty is given"]},
        {"id": "C", "facts": ["carrier", "price", "days", "cut-off"]},
    ],
    reference="The Brio",
    checks=[{"kind": "answer", "expected": "Brio"}],
    solution=[{"do": "stop"}],
)
RUBRIC = {"groups": [{"description": "Tea", "facts": ["green", "loose"]}], "domain": "Shopping", "subdomain": "Food"}


def task(name, url="https://a.example/", **fields):
    return Task(id=name, instruction=f"Find {name}", url=url, **fields)


def saved(folder, *tasks):
    weblica.save_tasks(path := folder / "in.jsonl", tasks)
    return path


def reported(*arguments):
    done = invoke("tasks", *arguments, "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_stats(tmp_path):
    file = saved(tmp_path, KETTLE, task("a", "http://WWW.Shop.example:80/a", skills=["nav"], domain="Food"))
    stats = reported("stats", file)
    assert (stats["tasks"], stats["site"], stats["skill"]) == (2, {"shop.example": 2}, {"nav": 1})
    assert (stats["difficulty"], stats["scoring"]) == ({"hard": 1, "unknown": 1}, {"checks": 1, "judge": 1})
    assert "2  100%  shop.example" in invoke("tasks", "stats", file).stdout


def split(file, folder, *flags):
    reported("split", file, "-o", folder, *flags)
    return [{task.id for task in weblica.load_tasks(folder / f"{name}.jsonl")} for name in ("train", "test")]


def test_split_holds_out_whole_sites_by_the_seed(tmp_path):
    hosts = ("s{}.example", "WWW.S{}.example")
    tasks = [task(f"{n}{letter}", host.format(n)) for n in range(10) for letter, host in zip("ab", hosts, strict=True)]
    file = saved(tmp_path, *tasks)
    train, test = split(file, tmp_path / "share", "--test", 0.3)
    assert (len(train), len(test), len({name[0] for name in test})) == (14, 6, 3)
    assert split(file, tmp_path / "other", "--test", 3, "--seed", 1)[1] != test
    assert split(saved(tmp_path, *reversed(tasks)), tmp_path / "count", "--test", 3) == [train, test]
    assert "exists already" in refusal(2, "tasks", "split", file, "-o", tmp_path / "count")
    for size in (0, 10, 2.5, "nan"):
        assert "Cannot hold out" in refusal(2, "tasks", "split", file, "-o", tmp_path / "no", "--test", size)


def test_children_and_snapshots_of_one_site_stay_together(tmp_path, serve, record):
    origin = serve({"/": "Hello"})
    first, second = record(origin, stop=False).path, record(origin).path
    family = task("parent", "p.example"), task("child", "c.example", parent="parent")
    file = saved(tmp_path, task("one", None, snapshot=first), task("two", "/", snapshot=second), *family)
    for seed in range(4):
        halves = split(file, tmp_path / str(seed), "--test", 1, "--seed", seed)
        assert sorted(map(sorted, halves)) == [["child", "parent"], ["one", "two"]]
    assert "fewer than two sites" in refusal(2, "tasks", "split", saved(tmp_path, *family), "-o", tmp_path / "no")


def test_webgyms_example_of_decomposition():
    made = children(KETTLE)
    assert KETTLE.difficulty == 8
    assert {"".join(group.id for group in child.rubric): child.difficulty for child in made} == {
        "A": 3,
        "C": 4,
        "AB": 4,
        "AC": 7,
        "BC": 5,
    }
    kept = {(child.url, child.parent, child.reference, child.checks, child.solution) for child in made}
    assert kept == {(KETTLE.url, "kettle", None, (), None)}
    assert (subsets([2, 2]), subsets([5]), subsets([3, 1])) == ([], [], [(0,)])


@given(st.lists(st.integers(1, 5), max_size=8))
@settings(derandomize=True, deadline=None, max_examples=50)
def test_the_number_of_children(sizes):
    small = sum(size < 3 for size in sizes)
    expected = 2 ** len(sizes) - 2**small - 1 if len(sizes) >= 2 and small < len(sizes) else 0
    assert len(set(subsets(sizes))) == child_count(sizes) == expected <= MOST_CHILDREN


def test_rubrics_are_written_and_an_empty_one_is_refused(tmp_path):
    file, out = saved(tmp_path, KETTLE, task("tea", difficulty=9), task("nothing")), tmp_path / "out.jsonl"
    with ScriptedModel(lambda body: RUBRIC | {"groups": []} if "Find nothing" in prompt_of(body) else RUBRIC) as server:
        said = reported("rubric", file, "-o", out, "--base-url", server.url)
    kettle, tea, nothing = weblica.load_tasks(out)
    assert (said["written"], said["failed"], list(said["failures"])) == (1, 1, ["nothing"])
    assert (tea.facts, tea.difficulty, tea.domain) == (["green", "loose"], 2, "Shopping")
    assert (kettle, nothing) == (KETTLE, task("nothing"))


def test_decompose_adds_each_child_once(tmp_path):
    def rewrite(body):
        asked = json.loads(next(line for line in prompt_of(body).splitlines() if line.startswith('{"instruction"')))
        facts = [fact for group in asked["keep"] for fact in group["facts"]]
        return {"instruction": asked["instruction"] if len(facts) == 7 and is_lazy else ", ".join(facts)}

    vast = task("vast", rubric=[{"facts": ["a", "b", str(number)]} for number in range(40)])
    file, out, again = saved(tmp_path, KETTLE, vast, task("kettle-1")), tmp_path / "a.jsonl", tmp_path / "b.jsonl"
    with ScriptedModel(rewrite) as server:
        is_lazy = True
        first = reported("decompose", file, "-o", out, "--base-url", server.url)
        is_lazy = False
        second = reported("decompose", out, "-o", again, "--base-url", server.url)
    assert (first["written"], first["failed"], first["too_large"], second["written"]) == (4, 1, 1, 1)
    made = weblica.load_tasks(again)[3:]
    assert len(made) == 5 and all(child.instruction == ", ".join(child.facts) for child in made)


def test_the_same_command_pays_for_nothing_twice_after_the_server_fails(tmp_path):
    file, out = saved(tmp_path, *(task(f"n{number}") for number in range(4))), tmp_path / "out.jsonl"
    with ScriptedModel(lambda _: Status(401) if len(server.requests) == 3 else RUBRIC) as server:
        arguments = "rubric", file, "-o", out, "--base-url", server.url, "--concurrency", 1
        refusal(1, "tasks", *arguments)
        assert not out.exists()
        assert reported(*arguments)["written"] == 4 and len(server.requests) == 5


def test_ctrl_c_keeps_what_is_done_even_without_the_cache(tmp_path):
    async def script(body):
        while "Find slow" in prompt_of(body) and job.process.poll() is None:
            await asyncio.sleep(0.05)
        return RUBRIC

    file = saved(tmp_path, task("quick"), task("slow"))
    with ScriptedModel(script) as server:
        flags = "-o", tmp_path / "out.jsonl", "--base-url", server.url, "--no-cache"
        with running(tmp_path, "tasks", "rubric", file, *flags) as job:
            job.wait_for("1 of 2")
            job.process.send_signal(signal.SIGINT)
            assert job.process.wait(60) == 130 and "out.part-1.jsonl" in job.said
    assert [each.difficulty for each in weblica.load_tasks(tmp_path / "out.part-1.jsonl")] == [2, None]
