"""The public interface is what public.txt lists. After a change that you mean: python tests/docs/test_public.py"""

import dataclasses
import inspect
import pkgutil
import re
from pathlib import Path

import click

import weblica
from weblica.cli import main
from weblica.env.make import Options

LISTING = Path(__file__).with_name("public.txt")
IN_THE_MANUAL = {
    "adapters.gymnasium": "GymEnv",
    "adapters.trl": "environment_factory rows",
    "env.text.wrappers": "Chat Concat Summarized",
    "env.tools.calls": "Result Tool",
    "env.tools.running": "PythonTool",
    "env.tools.sandbox": "Limits Sandbox",
}
MADE_BY_FUNCTIONS = {"AsyncVecEnv", "AsyncWebEnv", "VecEnv", "WebEnv"}


class Shown(str):
    __repr__ = str.__str__


def signature(function):
    """Without types, whose spelling depends on Python's version."""

    def bare(parameter):
        is_function = inspect.isfunction(parameter.default)
        default = Shown(parameter.default.__name__) if is_function else parameter.default
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    return str(
        inspect.Signature([bare(parameter) for parameter in parameters if not re.match("self$|_", parameter.name)])
    )


def function_line(name, function):
    result = inspect.signature(function).return_annotation
    is_a_report = dataclasses.is_dataclass(result) and result.__name__ not in weblica.__all__
    fields = f" -> {', '.join(field.name for field in dataclasses.fields(result))}" if is_a_report else ""
    return f"{'async ' * inspect.iscoroutinefunction(function)}{name}{signature(function)}{fields}"


def class_lines(name, kind):
    is_bare = issubclass(kind, Exception) or name in MADE_BY_FUNCTIONS
    yield f"class {name}{'' if is_bare else signature(kind)}"
    members = set()
    for base in (base for base in kind.__mro__ if base.__module__.startswith("weblica.")):
        members |= {*vars(base), *inspect.get_annotations(base)}
        if "__init__" in vars(base):
            members |= set(re.findall(r"self\.(\w+)(?=[\w., ]*(?::.*)? = )", inspect.getsource(base)))
    for member in sorted(member for member in members if not member.startswith(("_", "model_"))):
        value = getattr(kind, member, None)
        is_method = inspect.isfunction(value) or inspect.ismethod(value)
        yield f"    {function_line(member, value) if is_method else member}"


def value_lines(name, value):
    if inspect.ismodule(value):
        for inner in value.__all__:
            yield from value_lines(f"{name}.{inner}", getattr(value, inner))
    elif inspect.isclass(value):
        yield from class_lines(name, value)
    else:
        yield function_line(name, value) if inspect.isfunction(value) else name


def command_lines(name, command):
    if isinstance(command, click.Group):
        for inner in sorted(command.commands):
            yield from command_lines(f"{name} {inner}", command.commands[inner])
        return
    context = click.Context(command)
    yield " ".join([name, *command.collect_usage_pieces(context)[1:]])
    for option in sorted((one for one in command.params if isinstance(one, click.Option)), key=lambda o: o.opts[-1]):
        default = f" = {option.default}" if type(option.default) in (int, float, str) else ""
        yield f"    {option.get_help_record(context)[0]}{' ...' * option.multiple}{default}"


def listing():
    names = sorted(weblica.__all__)
    names += [f"{module}.{name}" for module, shown in IN_THE_MANUAL.items() for name in shown.split()]
    lines = [line for name in names for line in value_lines(name, pkgutil.resolve_name(f"weblica.{name}"))]
    lines += ["the options of make", *(f"    {option}" for option in sorted(Options.__annotations__))]
    return [*lines, *command_lines("weblica", main)]


def test_the_public_interface_is_the_listed_one():
    assert listing() == LISTING.read_text().splitlines(), __doc__


def test_type_checkers_see_the_same_names():
    assert sorted(re.findall(r"\b(\w+) as \1\b", inspect.getsource(weblica))) == sorted(weblica.__all__)


def test_every_flag_has_help_and_names_its_value():
    commands = [*main.commands.values(), *main.commands["tasks"].commands.values()]
    for option in (one for command in commands for one in command.params if isinstance(one, click.Option)):
        assert option.help.endswith(".") and not option.show_default, option
        assert option.is_flag or option.metavar or isinstance(option.type, click.Choice), option


if __name__ == "__main__":
    LISTING.write_text("\n".join(listing()) + "\n")
