"""`weblica sft`."""

import json

import pytest

import weblica
from tests.support.command import invoke, refusal
from tests.support.scripted_model import ScriptedModel, in_turn
from tests.support.tiny_site import tiny_tasks
from weblica.agent.model_agent import ModelAgent
from weblica.llm import image_url
from weblica.rollout.sft.export import kept_steps
from weblica.synth.pack import pack_site
from weblica.synth.site import Site

FORM = b"""<title>Order</title><style>:focus { outline: 3px solid }</style><h1>Order</h1><div style="height: 800px"></div>
<div style="height: 60px; width: 200px; overflow: auto"><p><button>All the options</button><p>More<p>Yet more<p><input type=checkbox id=gift></div>
<select id=size><option>Small<option value=l>Very large</select><input id=who value=Nobody>
<p id=out style="position: fixed; top: 0; right: 0"></p>
<script>who.onkeyup = (e) => e.key == "Enter" && (out.textContent = [gift.checked, size.value, who.value])</script>"""


def exported(run, file, *flags):
    done = invoke("sft", run, "-o", file, *flags, "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout), [json.loads(line) for line in file.read_text().splitlines()]


def test_the_repeated_action_filter():
    assert kept_steps("aabbc") == [1, 3, 4] and kept_steps("aa") == [1]


def test_a_models_rows_hold_what_it_was_sent(tmp_path):
    click = 'Memory: {"tag": "x"}\nAction: Open it.\n{"do": "click", "x": 20, "y": 16}'
    replies = ["Er.", '{"do": "wait"}', f"<think>Left.</think>{click}", '{"do": "stop", "answer": "12.50"}']
    run, tasks = tmp_path / "run", weblica.load_tasks(tiny_tasks(tmp_path / "teas"))
    with ScriptedModel(in_turn(*replies)) as server:
        weblica.evaluate(tasks[::-1], ModelAgent(server.model(), window=2), run, envs=1)

    printed, rows = exported(run, tmp_path / "data" / "trl.jsonl", "--format", "trl")
    assert [printed[name] for name in ("episodes", "rows", "failed_steps", "repeated_steps", "images")] == [
        1,
        2,
        1,
        1,
        2,
    ]
    for row, sent in zip(rows, server.requests[2:4], strict=True):
        images = (image_url((tmp_path / "data" / name).read_bytes()) for name in row["images"])
        for message in row["prompt"]:
            parts = [
                p if "text" in p else {"type": "image_url", "image_url": {"url": next(images)}}
                for p in message["content"]
            ]
            message["content"] = parts if message["role"] == "user" else parts[0]["text"]
        assert row["prompt"] == sent["messages"]
    assert rows[0]["completion"] == [{"role": "assistant", "content": [{"type": "text", "text": click}]}]

    _, rows = exported(run, tmp_path / "tags.jsonl")
    assert [str(row["messages"]).count("<image>") for row in rows] == [len(row["images"]) for row in rows] == [3, 3]
    assert rows[0]["messages"][-1] == {"role": "assistant", "content": click}
    assert "exists already" in refusal(2, "sft", run, "-o", tmp_path / "tags.jsonl")
    assert "not a run" in refusal(2, "sft", tmp_path / "teas", "-o", tmp_path / "no.jsonl")


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    """Of its tasks, only a selector can do the second."""
    folder = tmp_path_factory.mktemp("solved")
    files = {"index.html": FORM, "hidden": b"<input type=file hidden onchange=\"document.body.append('Got it')\">"}
    pack_site(Site("Order", "tea", "plain", files, []), folder / "order.wacz")
    solution = [
        {"do": "click", "selector": "#gift"},
        {"do": "select", "selector": "#size", "value": "l"},
        {"do": "fill", "selector": "#who", "text": "Ann"},
        {"do": "press", "selector": "#who", "key": "Enter"},
    ]
    upload = [{"do": "goto", "path": "/hidden"}, {"do": "upload", "selector": "input", "name": "a.txt"}]
    tasks = [
        weblica.Task(
            id=name,
            instruction="Order the <image>",
            snapshot=folder / "order.wacz",
            checks=[{"kind": "text", "text": text}],
            solution=[*steps, {"do": "stop"}],
        )
        for name, steps, text in (("order", solution, "true,l,Ann"), ("upload", upload, "Got it"))
    ]
    assert weblica.evaluate(tasks, "solution", folder / "run").success == 2
    return folder / "run", tasks[:1]


@pytest.mark.parametrize(("dialect", "text"), [("weblica", True), ("qwen3.5", False)])
def test_a_solutions_rows_played_as_a_models_replies_solve_the_task(solved, tmp_path, dialect, text):
    run, tasks = solved
    printed, rows = exported(run, tmp_path / "out.jsonl", "--dialect", dialect, *["--text"] * text)
    assert [skipped["task_id"] for skipped in printed["skipped"]] == ["upload"]
    assert all(str(row["messages"]).count("<image>") == len(row.get("images", ())) for row in rows)
    replies = [row["messages"][-1]["content"] for row in rows]
    assert replies[0].startswith("Action: Scroll down.\n") and "selector" not in str(replies)
    with ScriptedModel(in_turn(*replies)) as server:
        played = weblica.evaluate(tasks, ModelAgent(server.model(), **printed["prompting"]), tmp_path / "again")
    assert played.success == 1
    if text:
        assert str(rows[-1]["messages"][:-1]).replace("&lt;image>", "<image>") == str(server.requests[-1]["messages"])
