"""Compares two maths answers with math-verify.

That runs in a process of its own, since its time limits are signals, which work only in a main thread.
"""

import atexit
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import Path

from weblica.core.checks import AnswerCheck
from weblica.core.errors import EnvError
from weblica.tasks.answers import is_right

SECONDS = 20.0
"""An answer that takes longer to compare, such as a tower of powers, is wrong."""

_SCRIPT = Path(__file__).parent / "scripts" / "verify_math.py"
_BOUND = re.compile(r"\s*([<>≤≥≠]|\\(geq?|leq?|geqslant|leqslant|gt|lt|neq?)(?![a-z]))")
_WORDED = re.compile(r"(-?\d[\d.]*)[\s\\,~]*\\text\{([^{}]*)\}")


def is_equivalent(given: str, expected: str) -> bool:
    given, expected = _normalize(given), _normalize(expected)
    if _is_bound(given) and not _is_bound(expected):
        return False
    if given == expected or all(re.fullmatch(r"0|-?[1-9][0-9]*", answer) for answer in (given, expected)):
        return given == expected
    return _verifier(os.getpid()).ask(given, expected)


def _is_bound(answer: str) -> bool:
    """Whether the answer is a bound, as "> 5" or "5 or more". math-verify would drop the sign and the words."""
    if worded := _WORDED.fullmatch(answer):
        return not is_right(AnswerCheck(type="contains", expected=worded[1]), f"{worded[1]} {worded[2]}")
    return bool(_BOUND.match(answer))


def _normalize(answer: str) -> str:
    """Writes out 1e-5, whose e would be Euler's number in LaTeX, and turns dashes into minus signs."""
    answer = answer.replace("–", "-").replace("−", "-")
    return f"{Decimal(answer):f}" if re.fullmatch(r"[+-]?\d*\.?\d+[eE][+-]?\d{1,3}", answer) else answer


class _Verifier:
    """The process that runs math-verify. It starts at the first question, and again if it has ended."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        atexit.register(self._stop)

    def ask(self, given: str, expected: str) -> bool:
        with self._lock:
            verdict = ""
            try:
                process = self._process if self._process and self._process.poll() is None else self._start()
                assert process.stdin and process.stdout
                print(json.dumps([given, expected, SECONDS]), file=process.stdin, flush=True)
                verdict = process.stdout.readline()
            finally:
                if not verdict:
                    self._stop()
            return verdict == "True\n"

    def _start(self) -> subprocess.Popen[str]:
        self._stop()
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", _SCRIPT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )
        if not (process.stdout and process.stdout.readline()):
            raise EnvError("math-verify does not start. See why with `python -c 'import math_verify'`.")
        return process

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()


@cache
def _verifier(pid: int) -> _Verifier:
    """The verifier of the process `pid`, so that a forked child gets its own."""
    return _Verifier()
