"""Finds the answer in a model's reply."""

import re

ANSWER_FORM = "<answer>answer</answer>"

_BOX = re.compile(r"\\boxed\s*\{")
_BRACE = re.compile(r"\\.|[{}]")
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|mathrm|texttt)\{([^{}]*)\}")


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
