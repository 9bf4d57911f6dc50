import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

import weblica
from tests.support import ticket_app
from tests.support.steps import fill
from tests.support.ticket_app import PASSWORDS
from weblica.snapshots.format.reader import Snapshot

ENTER = {"do": "press", "key": "Enter"}


def sign_in(user="ada", password=None):
    return [fill("[name=u]", user), fill("[name=p]", password or PASSWORDS[user]), ENTER]


def ticket(text):
    return [fill("[name=text]", text), ENTER]


@dataclass
class Site:
    """A snapshot of one flow on the ticket app, and that app."""

    path: Path
    log: Path

    def command(self, greeting="Hello", port="{port}", parallel=True):
        start = shlex.join([sys.executable, "-S", ticket_app.__file__, "PORT", str(self.log), greeting])
        return start.replace("PORT", str(port)) + " {dir}" * parallel

    @property
    def started(self):
        return [int(pid) for pid in self.log.read_text().split()] if self.log.exists() else []

    @property
    def running(self):
        alive = (psutil.Process(pid) for pid in self.started if psutil.pid_exists(pid))
        return [process.pid for process in alive if process.status() != psutil.STATUS_ZOMBIE]

    @property
    def manifest(self):
        with Snapshot(self.path) as snapshot:
            return snapshot.manifest

    @property
    def digest(self):
        with Snapshot(self.path) as snapshot:
            return snapshot.digest

    @property
    def stand_in(self):
        return self.manifest.visits[0].flow.steps[1].action.text

    def task(self, name, steps, text, **more):
        snapshot, checks = {"path": self.path, "digest": self.digest}, [{"kind": "text", "text": text}]
        solution = [*steps, {"do": "stop"}]
        fields = {"instruction": "Do it.", "url": "/", "snapshot": snapshot, "checks": checks, "solution": solution}
        return weblica.Task(id=name, **fields | more)


@pytest.fixture(scope="session")
def recorded_tickets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tickets")
    site = Site(folder / "tickets.wacz", folder / "log")
    with pytest.MonkeyPatch.context() as patch:  # the flow alone, on the app
        patch.setattr("weblica.recorder.plan._PlanRunner._run_on_app", lambda runner, _: runner._run_on_site())
        flows = [{"steps": [*sign_in(), *ticket("The gate squeaks")]}]
        assert weblica.record("http://127.0.0.1:{port}", site.path, flows=flows, app=site.command()).check.ok
    return site.path


@pytest.fixture
def site(recorded_tickets, tmp_path):
    site = Site(Path(shutil.copy(recorded_tickets, tmp_path)), tmp_path / "log")
    yield site
    assert not site.running
