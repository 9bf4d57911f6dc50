"""Runs the tutorial's own commands in a shell, in order, against the real Django."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.docs.examples import ROOT, blocks
from tests.support.command import until
from tests.support.leaks import leaks
from weblica.snapshots.format.reader import Snapshot
from weblica.train.folder import TrainingFolder

STEPS = blocks(ROOT / "docs/tutorial.md", "sh")
PRINTS = {
    "Start an application": ["Superuser created"],
    "Record and explore it": ["4 of 4 steps, 2 runs identical, 0 misses", "4 pages explored", "form.password is any"],
    "Write tasks": [],
    "Share them": ["Sent 2 files", "at pulled/tasks.jsonl", "Fetched 2 files"],
    "Mine more": ["mined.jsonl has 6 tasks"],
    "Synthesize sites like it": [r"2 sites and \d+ proven tasks"],
    "Evaluate": [r"All +100\.0% +\S+ +2 +0 +0"],
    "Train": ["Trained for 2 steps", "Success on the held-out tasks", r"All +\S+% +\S+ +2 +0 +0"],
    "Read the reports": [r"(?s)(\.html.*){4}"],
}


@pytest.fixture
def follow(tmp_path):
    """Runs the steps up to the one with that heading, on a free port, and with Django taken as installed."""
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        port, second_port = one.getsockname()[1], other.getsockname()[1]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "start_new_session": True}
    shells = []

    def is_serving():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    def run(last):
        for step in STEPS[: list(PRINTS).index(last) + 1]:
            script = re.sub(r"(?m)^pip install .*", "", step.code)
            script = re.sub("876[56]", lambda found: str(port if found[0] == "8765" else second_port), script)
            with (log := tmp_path / "printed.txt").open("w") as out:
                shells.append(subprocess.Popen(["bash", "-ec", script], stdout=out, stderr=out, **options))
            status, printed = shells[-1].wait(), log.read_text()
            assert status == 0 and "Traceback" not in printed, printed
            assert [wanted for wanted in PRINTS[step.heading] if not re.search(wanted, printed)] == [], printed
            until(is_serving, "Django")

    yield run
    for shell in shells:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGTERM)


def files_with_the_password(folder):
    return [Path(path).name for _, path in leaks([folder], {"password": "tutorial-secret"})]


def test_a_signed_in_application_is_recorded_and_shared(follow, tmp_path):
    assert [step.heading for step in STEPS] == list(PRINTS)
    follow("Share them")
    with Snapshot(tmp_path / "office.wacz") as recorded, Snapshot(tmp_path / "pulled/office.wacz") as pulled:
        assert pulled.digest == recorded.digest and pulled.manifest.redacted
    assert files_with_the_password(tmp_path) == ["sign-in.json"]


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_the_whole_tutorial(follow, tmp_path):
    follow("Read the reports")
    steps = [row for row in TrainingFolder(tmp_path / "trained").rows() if row["kind"] == "step"]
    assert all(sum(row[kind] for row in steps) for kind in ("live", "replayed"))
    assert not any(row["env_error"] for row in steps)
    assert files_with_the_password(tmp_path) == ["sign-in.json"]
