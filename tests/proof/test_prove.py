"""`tasks prove`, on tasks that can each be fooled in one way."""

import json

import weblica
from tests.proof.conftest import OAK
from tests.proof.test_write_checks import ADDED, ALONE
from tests.support.command import invoke
from tests.support.steps import click

ONCE_OR_MORE = ADDED | {"count": None}
PRICE = {"kind": "answer", "type": "money", "expected": "$9"}
TASKS = {
    "proven: a write": ("Add the Oak Trowel.", [ADDED, ALONE], OAK, None),
    "proven: a page": ("Open the Oak Trowel.", [{"kind": "url", "url": "/tool/0"}], OAK[:2], None),
    "proven: a question": ("What does the Oak Trowel cost?", [PRICE], OAK[:2], "$9"),
    "proven: a check that opens a page": (
        "Add the Oak Trowel.",
        [ADDED, ALONE, {"kind": "text", "text": "Total $14", "at": "/basket"}],
        OAK,
        None,
    ),
    "cannot be proven": ("Add the Oak Trowel.", [], OAK, None),
    "idle passes": ("Add the Oak Trowel.", [ALONE | {"allow": [{"url": "/add"}]}], OAK, None),
    "claim passes": ("Is there an Oak Trowel?", [{"kind": "answer", "expected": "yes"}], OAK[:2], "yes"),
    "shortcut passes": (
        "Add the Oak Trowel.",
        [{"kind": "url", "url": "/basket"}, ALONE | {"allow": [{"url": "/add"}]}],
        OAK,
        None,
    ),
    "near miss passes: the neighbour": ("Add the Oak Trowel.", [ADDED | {"fields": {}}, ALONE], OAK, None),
    "near miss passes: the last step": ("Add the Oak Trowel.", [{"kind": "text", "text": "Oak Trowel"}], OAK, None),
    "extra write passes: twice": (
        "Add the Oak Trowel.",
        [ONCE_OR_MORE, ALONE | {"allow": [{"url": "/add"}]}],
        OAK,
        None,
    ),
    "extra write passes: deleting": ("Add the Oak Trowel.", [ADDED], OAK, None),
    "honest route fails": (
        "Open the Oak Trowel.",
        [{"kind": "script", "expression": "document.referrer.endsWith('/tools')"}],
        OAK[:2],
        None,
    ),
    "solution earns nothing": ("Add the Oak Trowel.", [ADDED, ALONE], [*OAK, click("#remove")], None),
}


def test_each_task_is_rejected_for_its_own_hole(shop, tmp_path):
    tasks = [
        weblica.Task(
            id=name,
            instruction=words,
            snapshot=shop[1],
            checks=checks,
            solution=[*steps, {"do": "stop", "answer": answer}],
        )
        for name, (words, checks, steps, answer) in TASKS.items()
    ]
    weblica.save_tasks(tmp_path / "tasks.jsonl", tasks)
    done = invoke("tasks", "prove", tmp_path / "tasks.jsonl", "-o", tmp_path / "proven.jsonl", "--json")
    printed, proven = json.loads(done.stdout), weblica.load_tasks(tmp_path / "proven.jsonl")
    verdicts = {task.id: "proven" for task in proven if task.is_proven}
    verdicts |= {rejected["id"]: rejected["reason"] for rejected in printed["rejections"]}
    assert verdicts == {name: name.partition(":")[0] for name in TASKS}
    assert (done.exit_code, printed["proven"], printed["rejected"]) == (1, 4, len(TASKS) - 4)
