"""Runs the `weblica` command as a user would."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
from click.testing import CliRunner

from weblica.cli import main

WEBLICA = [sys.executable, "-m", "weblica"]


def invoke(*arguments, **options):
    """In this process, which is quicker. Anything but an exit is a traceback to the user, and so fails the test."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def refusal(status, *arguments, **options):
    """The one short message that a failing command gives, both as JSON and on standard error."""
    done = invoke(*arguments, "--json", **options)
    printed = json.loads(done.stdout)
    assert (done.exit_code, printed["ok"]) == (status, False), printed
    assert done.stderr.endswith(f"Error: {printed['error']}\n") and printed["error"].count("\n") <= 1
    return printed["error"]


def until(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


class Running:
    def __init__(self, process, out, err):
        self.process, self._out, self._err = process, out, err

    @property
    def said(self):
        return self._err.read_text()

    def wait_for(self, pattern):
        def found():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.said)
            assert match or not ended, f"it ended without saying {pattern!r}:\n{self.said}"
            return match

        return until(found, repr(pattern))

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def result(self):
        """What it printed for `--json`, once it has ended well."""
        assert self.process.wait(180) == 0, self.said
        assert "Traceback" not in self.said, self.said
        return json.loads(self._out.read_text())


@contextmanager
def running(folder, *arguments, **options):
    """In a process of its own, which signals can reach."""
    out, err = folder / "stdout.txt", folder / "stderr.txt"
    with out.open("w") as stdout, err.open("w") as stderr:
        process = subprocess.Popen([*WEBLICA, *map(str, arguments)], stdout=stdout, stderr=stderr, **options)
    try:
        yield Running(process, out, err)
    finally:
        process.kill()
        process.wait()
