"""Answers are graded by value, in any script: signs, bounds, denials, units and lists of candidates."""

from pathlib import Path

import pytest

from weblica.core.checks import AnswerCheck
from weblica.tasks.answers import expectation_problem, why_wrong


def table(name):
    """Each check of a file in tests/answers, with its instruction, its right answers and its wrong ones."""
    cases, right, wrong = [], [], []
    for line in (Path(__file__).parent / "answers" / name).read_text(encoding="utf-8").splitlines():
        if line[:2] in ("+ ", "- "):
            (right if line[0] == "+" else wrong).append(line[2:].replace("\\n", "\n"))
        elif line and not line.startswith("#"):
            types, _, rest = line.partition(" = ")
            values, _, instruction = rest.partition(" | ")
            expected, _, rivals = values.partition(" ! ")
            right, wrong = [], []
            for kind in types.split():
                check = AnswerCheck(type=kind, expected=expected.split("; "), rivals=filter(None, rivals.split("; ")))
                cases.append(pytest.param(check, instruction, right, wrong, id=f"{kind} {expected}"))
    return cases


@pytest.mark.parametrize(("check", "instruction", "right", "wrong"), table("kinds.txt"))
def test_answers_of_each_kind(check, instruction, right, wrong):
    assert expectation_problem((check,)) is None
    assert {answer: why for answer in right if (why := why_wrong(check, answer, instruction))} == {}
    assert [answer for answer in wrong if not why_wrong(check, answer, instruction)] == []
