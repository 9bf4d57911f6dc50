"""Runs a push or a pull again and again, and kills it one moment later each time, until it gets to its end.

A moment is any opening, making, renaming or removal of a file, and any chunk of a transfer. Run N works in FOLDER/N.
"""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

import fsspec.implementations.local  # noqa: F401 - loaded once, before the forks

from weblica.snapshots.stores import store
from weblica.workflows.share import pull, push

EVENTS = ("open", "os.rename", "os.remove", "os.mkdir", "os.chmod", "sqlite3.connect/handle")


def run(job, folder, last):
    moments = itertools.count()

    def moment(*_):
        if next(moments) == last:
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, arguments):
        if event in EVENTS and (event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            moment()

    os.environ["WEBLICA_HOME"], store._TOLD_EVERY_S = str(folder / "home"), 0
    sys.addaudithook(audit)
    if job == "push":
        push(folder.parent / "shop.wacz", folder / "store", progress=moment)
    else:
        pull(folder / "store", "shop", folder / "pulled.wacz", progress=moment)


if __name__ == "__main__":
    job, root = sys.argv[1], Path(sys.argv[2])
    for number in itertools.count():
        shutil.copytree(root / "before", root / str(number))
        if not (child := os.fork()):
            run(job, root / str(number), number)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            print(number)
            sys.exit(status)
