"""Answers each line of JSON with True or False, and ends when its input does."""

import faulthandler
import json
import sys
from contextlib import suppress
from typing import Any

from math_verify import parse, verify
from sympy import Float, UnevaluatedExpr


def agree(given: list[Any], expected: list[Any]) -> bool:
    """Compares two numbers by their relative difference, and leaves all else to math-verify.

    That rounds to 6 decimal places: all tiny numbers would be equal, and 6.02 * 10^23 not equal to itself.
    """
    with suppress(AttributeError, LookupError, TypeError, ZeroDivisionError):  # unless both are numbers, and one not 0
        ours, theirs = given[0], expected[0]
        if not (ours.has(UnevaluatedExpr) or theirs.has(UnevaluatedExpr)):  # 9% counts as 9, and as 0.09
            values = ours.evalf(30), theirs.evalf(30)
            gap = float(abs(values[0] - values[1]) / max(map(abs, values)))
            if gap > 1e-4:
                return False
            if gap < 1e-14 and (ours.has(Float) or theirs.has(Float)):
                return True
    return bool(verify(expected, given))


print("ready", flush=True)
for line in sys.stdin:
    given, expected, seconds = json.loads(line)
    faulthandler.dump_traceback_later(seconds, exit=True)  # unlike a signal, this also ends one long multiplication
    print(agree(parse(f"\\boxed{{{given}}}"), parse(f"\\boxed{{{expected}}}")), flush=True)
    faulthandler.cancel_dump_traceback_later()
