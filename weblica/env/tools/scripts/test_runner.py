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


def pack(value: Any) -> Any:
    """The value as JSON, with each collection tagged by its type."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, complex):
        return ["complex", [value.real, value.imag]]
    if isinstance(value, Mapping):
        return ["dict", [pack(pair) for pair in value.items()]]
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return pack(value.tolist())
    if isinstance(value, Iterable):
        name = next((name for name, kind in COLLECTIONS.items() if isinstance(value, kind)), "list")
        return [name, [pack(item) for item in value]]
    return ["object", []]  # such as a regular expression's match, of which a test asks only whether there is one


def unpack(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    kinds: dict[str, Any] = {"dict": dict, "complex": lambda parts: complex(*parts), "object": lambda _: object()}
    return (kinds | COLLECTIONS)[value[0]]([unpack(item) for item in value[1]])


def serve_solution(requests_in: IO[str], results_in: IO[str]) -> None:
    """The solution's process: loads the code, lists its functions, and calls them on request."""
    names: dict[str, Any] = {"__name__": "solution"}
    exec(json.loads(requests_in.readline()), names)
    if isinstance(names.get("Solution"), type):  # as LeetCode's problems have it
        names = {name: getattr(names["Solution"](), name) for name in vars(names["Solution"])} | names
    print(json.dumps([name for name, value in names.items() if callable(value)]), file=results_in, flush=True)
    for line in requests_in:
        name, arguments, options = unpack(json.loads(line))
        try:
            result = {"value": pack(names[name](*arguments, **options))}
        except Exception as error:
            result = {"raised": next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins")}
        print(json.dumps(result), file=results_in, flush=True)


def test_solution(requests_out: IO[str], results_in: IO[str]) -> None:
    """The tests' process: runs them against proxies of the solution's functions."""
    given = json.load(sys.stdin)
    called = set[str]()

    def ask(request: object) -> Any:
        try:
            print(json.dumps(request), file=requests_out, flush=True)
            return json.loads(results_in.readline())
        except (OSError, ValueError):
            print("The solution does not load, or ends its process.", file=sys.stderr, flush=True)
            os._exit(1)  # no test may take the solution's end for an error that it expects

    def proxy_for(name: str) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            called.add(name)
            if "value" in (result := ask(pack([name, arguments, options]))):
                return unpack(result["value"])
            kind = vars(builtins)[result["raised"]]
            raise kind.__new__(kind) if issubclass(kind, Exception) and kind is not StopIteration else RuntimeError()

        return call

    sys.modules["__main__"], sys.modules["solution"] = ModuleType("__main__"), ModuleType("solution")
    names = vars(sys.modules["__main__"])  # where unittest.main() looks for tests
    exec(given["preamble"], names)
    entry = given["entry_point"]
    for name in ask(f"{given['preamble']}\n{given['code']}"):
        call = proxy_for(name)
        setattr(sys.modules["solution"], name, call)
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
    (requests_in, requests_out), (results_in, results_out) = os.pipe(), os.pipe()
    is_runner = os.fork()
    for end in (requests_in, results_out) if is_runner else (requests_out, results_in):
        os.close(end)
    if is_runner:
        return test_solution(os.fdopen(requests_out, "w"), os.fdopen(results_in))
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    serve_solution(os.fdopen(requests_in), os.fdopen(results_out, "w"))


if __name__ == "__main__":
    main()
