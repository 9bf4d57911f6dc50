"""The JavaScript that runs in pages. Each file is one function expression."""

import json
from functools import cache
from importlib.resources import files


@cache
def source(name: str, package: str = __name__) -> str:
    return (files(package) / f"{name}.js").read_text(encoding="utf-8").strip().removesuffix(";")


def call(name: str, *arguments: object) -> str:
    return f"({source(name)}\n)({', '.join(json.dumps(argument) for argument in arguments)});\n"
