"""Runs tests against a solution that lives in another process, and exits with 0 only if they pass.

The solution is forked off before the tests are read. Only plain data comes back from it, so it can neither see what
is expected, nor end the tests early, nor return a thing that equals everything.
"""

# ruff: noqa: BLE001, S102

import builtins
import ctypes
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from types import ModuleType
from typing import IO, Any

TESTS = "<tests>"
PR_SET_DUMPABLE = 4
COLLECTIONS = {kind.__name__: kind for kind in (tuple, set, frozenset, bytes, list)}


def packed(value: Any) -> Any:
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, complex):
        return ["complex", [value.real, value.imag]]
    if isinstance(value, Mapping):
        return ["dict", [packed(pair) for pair in value.items()]]
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return packed(value.tolist())
    if isinstance(value, Iterable):
        name = next((name for name, kind in COLLECTIONS.items() if isinstance(value, kind)), "list")
        return [name, [packed(item) for item in value]]
    return ["object", []]  # such as a regular expression's match, of which a test asks only whether there is one


def unpacked(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    kinds: dict[str, Any] = {"dict": dict, "complex": lambda parts: complex(*parts), "object": lambda _: object()}
    return (kinds | COLLECTIONS)[value[0]]([unpacked(item) for item in value[1]])


def solve(asked: IO[str], answers: IO[str]) -> None:
    names: dict[str, Any] = {"__name__": "solution"}
    exec(json.loads(asked.readline()), names)
    if isinstance(names.get("Solution"), type):  # as LeetCode's problems have it
        names = {name: getattr(names["Solution"](), name) for name in vars(names["Solution"])} | names
    print(json.dumps([name for name, value in names.items() if callable(value)]), file=answers, flush=True)
    for line in asked:
        name, arguments, options = unpacked(json.loads(line))
        try:
            answer = {"value": packed(names[name](*arguments, **options))}
        except Exception as error:
            answer = {"raised": next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins")}
        print(json.dumps(answer), file=answers, flush=True)


def examine(asking: IO[str], answers: IO[str]) -> None:
    given, called = json.load(sys.stdin), set[str]()

    def ask(request: object) -> Any:
        try:
            print(json.dumps(request), file=asking, flush=True)
            return json.loads(answers.readline())
        except (OSError, ValueError):
            print("The solution does not load, or ends its process.", file=sys.stderr, flush=True)
            os._exit(1)  # no test may take the solution's end for an error that it expects

    def stand_in(name: str) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            called.add(name)
            if "value" in (answer := ask(packed([name, arguments, options]))):
                return unpacked(answer["value"])
            kind = vars(builtins)[answer["raised"]]
            raise kind.__new__(kind) if issubclass(kind, Exception) and kind is not StopIteration else RuntimeError()

        return call

    sys.modules["__main__"], sys.modules["solution"] = ModuleType("__main__"), ModuleType("solution")
    names = vars(sys.modules["__main__"])  # where unittest.main() looks for tests
    exec(given["preamble"], names)
    entry = given["entry_point"]
    for name in ask(f"{given['preamble']}\n{given['code']}"):
        setattr(sys.modules["solution"], name, call := stand_in(name))
        if name == entry or not (name in names or hasattr(builtins, name) or name.startswith("_")):
            names[name] = call
    try:
        run_tests(given["tests"], names, entry, called)
    except Exception as error:
        places = [place for frame, place in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == TESTS]
        test = given["tests"].split("\n")[places[-1] - 1].strip() if places else "A test"
        sys.exit(f"{test:.140} gives {error!r:.140}.")
    sys.exit(0 if called else "The tests call nothing of the solution's.")


def run_tests(tests: str, names: dict[str, Any], entry: str | None, called: set[str]) -> None:
    before = dict(names)
    try:
        exec(compile(tests, TESTS, "exec"), names)
    except SystemExit as ending:
        if ending.code:
            raise
    for name, test in list(names.items()):
        if callable(test) and test is not before.get(name):
            if name.startswith("test_"):
                test()
            elif name == "check" and entry and not called:  # as HumanEval's tests have it
                test(names[entry])
    if unittest := sys.modules.get("unittest"):
        unittest.defaultTestLoader.loadTestsFromModule(sys.modules["__main__"]).debug()


def main() -> None:
    sys.set_int_max_str_digits(0)
    with suppress(AttributeError):  # only Linux has it
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    (asked, asking), (answers, answering) = os.pipe(), os.pipe()
    is_runner = os.fork()
    for end in (asked, answering) if is_runner else (asking, answers):
        os.close(end)
    if is_runner:
        return examine(os.fdopen(asking, "w"), os.fdopen(answers))
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    solve(os.fdopen(asked), os.fdopen(answering, "w"))


if __name__ == "__main__":
    main()
