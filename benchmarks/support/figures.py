"""How a benchmark returns its figures. Each is printed, and added to the file that `table.py` names, if it does."""

import json
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

SETTING = "WEBLICA_FIGURES"
FAILED = "Failed"

_failures: list[str] = []


class Figure(NamedTuple):
    """A row of the table."""

    what: str
    ours: str
    baseline: str = ""
    ratio: str = ""
    method: str = ""
    """With the size of the run."""


def give(what: str, ours: str, baseline: str = "", ratio: str = "", *, method: str) -> None:
    beside = f"; {baseline}" * bool(baseline) + f"; ratio {ratio}" * bool(ratio)
    print(f"{what}: {ours}{beside}\n    {method}", flush=True)
    if path := os.environ.get(SETTING):
        with open(path, "a") as file:
            print(json.dumps(Figure(what, ours, baseline, ratio, method)), file=file)


def skip(what: str, why: str) -> None:
    give(what, "Skipped", method=why)


def fail(what: str, why: str) -> None:
    _failures.append(what)
    give(what, FAILED, method=why)


@contextmanager
def reporting_failure(what: str) -> Iterator[None]:
    """An error becomes a row, and the script goes on with its next part."""
    try:
        yield
    except Exception as error:  # noqa: BLE001
        traceback.print_exc()
        fail(what, f"{type(error).__name__}; the run's output has the details")


def run(main: Callable[[], object]) -> None:
    """With a library of its own, so that the user's is left alone. Exits with 1 if a part failed."""
    with tempfile.TemporaryDirectory(prefix="weblica-") as home:
        os.environ["WEBLICA_HOME"] = home
        main()
    sys.exit(bool(_failures))


def ms(seconds: float) -> str:
    return f"{1000 * seconds:,.{2 if seconds < 0.01 else 0}f} ms"
