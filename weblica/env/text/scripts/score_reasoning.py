"""Prints one generator's score for one answer. It runs in the sandbox."""

import ast
import base64
import pickle
import sys
from typing import Any

import reasoning_gym
import sympy

MATHS = {
    *sympy.functions.__all__,
    *("Symbol", "Function", "Integral", "Integer", "Float", "Rational"),
    *("E", "I", "pi", "oo", "abs", "max", "min", "pow"),
}


def evaluate(source: str, names: dict[str, Any] | None = None, variables: dict[str, Any] | None = None) -> Any:
    """`eval` for data and formulas. With more of Python, an answer could print a score or read the solution."""
    if any(isinstance(node, ast.Attribute) for node in ast.walk(ast.parse(source.strip(), mode="eval"))):
        raise ValueError("The answer is a program.")
    maths = {name: value for name, value in (names or {}).items() if name in MATHS}
    return eval(source, maths | {"__builtins__": {}}, variables)


name, settings, entry, answer = pickle.loads(base64.b64decode(sys.stdin.read()))
generator = reasoning_gym.create_dataset(name, **settings)
for module in (generator.score_answer.__module__, "sympy.parsing.sympy_parser"):
    vars(sys.modules[module])["eval"] = evaluate
print("scoring", flush=True)
print(f"\n{float(generator.score_answer(answer, entry))}")
