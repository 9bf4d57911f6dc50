"""A site of three pages with tasks, for tests of whatever runs tasks."""

import weblica
from tests.support.steps import click
from weblica.synth.pack import pack_site
from weblica.synth.site import Site

FILES = {
    "index.html": "<title>Teas</title><a href=/sencha>Sencha</a> <a href=/assam>Assam</a> <a href=/gone>Gone</a>",
    "sencha": "<title>Sencha</title>$12.50 <a href=/>Home</a><p id=n></p><script>n.textContent = Math.random()</script>",
    "assam": "<title>Assam</title>$9 <a href=/>Home</a>",
}


def tiny_tasks(folder):
    """Writes the snapshot and a task file there, and returns the file."""
    folder.mkdir(exist_ok=True)
    pack_site(
        Site("Teas", "tea", "plain", {name: text.encode() for name, text in FILES.items()}, []), folder / "teas.wacz"
    )
    tasks = [
        weblica.Task(
            id="open",
            instruction="Open the page of Assam",
            snapshot=folder / "teas.wacz",
            skills=["nav"],
            difficulty=1,
            checks=[{"kind": "url", "url": "/assam"}],
            solution=[click("text=Assam"), {"do": "stop"}],
        ),
        weblica.Task(
            id="price",
            instruction="What does Sencha cost?",
            snapshot=folder / "teas.wacz",
            skills=["nav", "table"],
            difficulty=7,
            checks=[{"kind": "answer", "type": "money", "expected": "12.5"}],
            solution=[click("text=Sencha"), {"do": "stop", "answer": "$12.50"}],
        ),
    ]
    weblica.save_tasks(folder / "tasks.jsonl", tasks)
    return folder / "tasks.jsonl"
