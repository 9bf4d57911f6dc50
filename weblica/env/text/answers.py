"""Finds the answer in a model's reply, and compares it with the expected one, as short text or as maths."""

import atexit
import json
import os
import re
import subprocess
import sys
import threading
import unicodedata
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import Path

from weblica.core.checks import AnswerCheck
from weblica.core.errors import EnvError
from weblica.tasks.answers import is_right

ANSWER_FORM = "<answer>answer</answer>"

_BOX = re.compile(r"\\boxed\s*\{")
_BRACE = re.compile(r"\\.|[{}]")
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|mathrm|texttt)\{([^{}]*)\}")

_TO_ASCII = str.maketrans("−‐‒–—―➖⁄♯", "-------/#")
_ARTICLES = ("a", "an", "the")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_NUMBER = re.compile(r"[+-]?\d*\.?\d+")
_MARKS = re.compile(
    r"""
    (?P<meant>
        (?<!\w) - (?=\.?\d)         # -5
      | (?<![^\W\d]) \. (?=\d)      # 3.14 and .5, but not No.5
      | (?<=\d) / (?=\d)            # 1/2
      | (?<=\w) [\#-] (?!\w)        # C# and B-
      | [+<>=≤≥≠≈~±♭]
    )
    | (?P<parting> (?<=\d) [^\w\s] (?=\d))  # 3:30 is not 330
    | [^\w\s] | _
    """,
    re.VERBOSE,
)

SECONDS = 20.0
"""An answer that takes longer to compare, such as a tower of powers, is wrong."""

_SCRIPT = Path(__file__).parent / "scripts" / "verify_math.py"
_BOUND = re.compile(r"\s*([<>≤≥≠]|\\(geq?|leq?|geqslant|leqslant|gt|lt|neq?)(?![a-z]))")
_WORDED = re.compile(r"(-?\d[\d.]*)[\s\\,~]*\\text\{([^{}]*)\}")


def boxed(answer: object) -> str:
    return f"\\boxed{{{answer}}}"


def last_boxed(reply: str) -> str | None:
    """What the last box holds. None if there is none, or it is never closed."""
    if not (start := max((box.end() for box in _BOX.finditer(reply)), default=0)):
        return None
    depth = 1
    for brace in _BRACE.finditer(reply, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return reply[start : brace.start()].strip()
    return None


def last_tagged(reply: str) -> str | None:
    """What the last <answer> holds."""
    *before, rest = re.split("(?i)<answer>", reply)
    inside, *after = re.split("(?i)</answer>", rest)
    return inside.strip() if before and after else None


def strip_latex(answer: str) -> str:
    """The answer without the LaTeX that models put around words."""
    return _LATEX_TEXT.sub(r"\1", answer).replace("\\ ", " ").strip()


def is_match(given: str, expected: str) -> bool:
    """Whether two short answers are the same, apart from case, articles, spacing and idle punctuation."""
    currencies = _currencies(given), _currencies(expected)
    if all(currencies) and currencies[0] != currencies[1]:
        return False
    plain = _normalize(given), _normalize(expected)
    if all(map(_NUMBER.fullmatch, plain)):
        return Decimal(plain[0]) == Decimal(plain[1])
    return plain[0] == plain[1]


def _currencies(answer: str) -> set[str]:
    return {sign for sign in unicodedata.normalize("NFKC", answer) if unicodedata.category(sign) == "Sc"}


def _normalize(answer: str) -> str:
    """The answer without case, currency signs, articles and idle punctuation.

    A last word stays even if it is an article, as in "vitamin A". An answer of punctuation alone stays too, or all such
    answers would be equal.
    """
    folded = unicodedata.normalize("NFKC", answer).casefold().translate(_TO_ASCII)
    unpriced = folded.translate(dict.fromkeys(map(ord, _currencies(folded))))
    bare = _MARKS.sub(_replace_mark, _THOUSANDS.sub("", unpriced)).split()
    return " ".join([word for word in bare[:-1] if word not in _ARTICLES] + bare[-1:] or folded.split())


def _replace_mark(mark: re.Match[str]) -> str:
    is_part_of_a_letter = unicodedata.category(mark[0])[0] not in "PS"  # as the vowel signs of Hindi are
    if mark["meant"] or is_part_of_a_letter:
        return mark[0]
    return " " if mark["parting"] else ""


def is_equivalent(given: str, expected: str) -> bool:
    """Whether two maths answers are the same, by math-verify."""
    given, expected = _normalize_latex(given), _normalize_latex(expected)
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


def _normalize_latex(answer: str) -> str:
    """Writes out 1e-5, whose e would be Euler's number in LaTeX, and turns dashes into minus signs."""
    answer = answer.replace("–", "-").replace("−", "-")
    return f"{Decimal(answer):f}" if re.fullmatch(r"[+-]?\d*\.?\d+[eE][+-]?\d{1,3}", answer) else answer


class _Verifier:
    """The process that runs math-verify. It starts at the first question, and again if it has ended.

    It is a process of its own because math-verify's time limits are signals, which work only in a main thread.
    """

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
