"""`--app` and `--reset`: starting, failing and ending the user's application."""

import signal
import socket
import subprocess
import threading

import psutil
import pytest

from tests.experiments.test_experiments import APP
from tests.recorder.test_task_recording import FAST, STOP
from tests.support import stateful_shop
from tests.support.command import WEBLICA, invoke, refusal, until
from tests.support.stateful_shop import NAMES
from tests.support.steps import click, take
from weblica.core.task import Task
from weblica.env.apps.commands import with_free_port
from weblica.env.blocking import run_blocking
from weblica.recorder.drivers.agent import record_tasks
from weblica.tasks.files import load_tasks, save_tasks


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return with_free_port("http://127.0.0.1:{port}/")


def is_running(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def files_beside(folder):
    return {path.name for path in folder.iterdir()} - {"pid"}


def test_an_app_that_exits_is_reported_with_what_it_printed(url, tmp_path):
    said = refusal(1, "record", url, "--app", "sleep 100 & echo $! > pid; echo no database >&2; exit 3")
    assert "ended with status 3" in said and "no database" in said
    assert not is_running(tmp_path / "pid") and not files_beside(tmp_path)


def test_an_app_that_never_listens_is_given_up_and_killed_though_it_ignores_the_request(url, tmp_path, monkeypatch):
    monkeypatch.setattr("weblica.env.apps.commands.SILENCE_S", 1)
    monkeypatch.setattr("weblica.env.apps.commands.GRACE_S", 0.5)
    assert f"did not answer at {url}" in refusal(1, "record", url, "--app", "trap '' TERM; echo $$ > pid; sleep 100")
    assert not is_running(tmp_path / "pid") and not files_beside(tmp_path)


def test_an_address_that_is_taken_is_refused_before_anything_is_started_or_sent(url, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = refusal(1, "record", f"127.0.0.1:{taken.getsockname()[1]}", "--app", "touch started")
        assert "already answers" in said and taken.accept()[0].recv(1) == b""
    assert not files_beside(tmp_path)


def test_a_reset_that_fails_and_both_commands_at_once_are_refused(url):
    assert "The reset ended with status 1" in refusal(1, "record", url, "--reset", "false")
    assert "Give only one" in refusal(2, "record", url, "--reset", "true", "--app", "true")


def test_each_start_gets_an_empty_folder_which_is_then_removed(url, tmp_path):
    done = invoke(
        "record", url, "--app", f"ls -A {{dir}} >> found; touch {{dir}}/data; echo {{dir}} >> dirs; exec {APP}"
    )
    assert done.exit_code == 0 and not (tmp_path / "found").read_text()
    folders = (tmp_path / "dirs").read_text().split()
    assert len(folders) > 1 and not any((tmp_path / folder).exists() for folder in folders)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_app_ends_with_the_recording_however_that_ends(url, tmp_path, ending):
    command = [*WEBLICA, "record", url, "--explore", "100", "--app", f"echo $$ > pid; exec {APP}"]
    with (tmp_path / "said").open("w") as said, subprocess.Popen(command, stderr=said, stdout=said) as process:
        until(lambda: "Exploring page" in (tmp_path / "said").read_text(), "exploring")
        process.send_signal(ending)
    until(lambda: not is_running(tmp_path / "pid"), "the app's end", seconds=10)


def buying(url, folder, **options):
    def task(name):
        steps = [click(f"text={name}"), click("text=Add to cart"), click("text=Cart"), STOP]
        return Task(id=name, instruction=name, url=url, checks=[{"kind": "text", "text": name}], solution=steps)

    save_tasks(folder / "live.jsonl", [task(name) for name in NAMES[:2]])
    allowed = FAST | {"allow_writes": True}
    return run_blocking(record_tasks(folder / "live.jsonl", "solution", folder / "out", options=allowed, **options))


def test_each_task_is_recorded_in_the_seed_state(url, tmp_path, make):
    result = buying(url, tmp_path, app=APP)
    assert (result.tasks, result.warnings) == (2, [])
    task = load_tasks(result.path)[1]
    observation, _ = take(make(task.snapshot), *task.solution[:-1])
    assert NAMES[1] in observation.text and NAMES[0] not in observation.text


def test_a_task_that_sees_an_earlier_ones_work_gets_a_warning(tmp_path):
    with stateful_shop.server(0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        result = buying(f"http://127.0.0.1:{server.server_port}/", tmp_path, envs=1)
        server.shutdown()
    assert [warning.partition(", such as")[0] for warning in result.warnings] == [
        f"{NAMES[1]}: One visitor has changed what the next sees"
    ]
