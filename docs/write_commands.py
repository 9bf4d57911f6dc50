#!/usr/bin/env python3
"""Writes commands.md from the commands' own help. `make reference` runs it."""

import inspect
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click

from weblica.cli import main

PAGE = Path(__file__).with_name("commands.md")
SHARED_BY = 3
"""Options that so many commands have in common are listed once."""

PREFACE = """\
<!-- Written by `make reference`. To change it, change the help in weblica/cli. -->

# Commands

Every command takes `--json`, which prints its result as one JSON object, also when it fails. Progress goes to standard error.
The exit status is 0 for success, 1 if the job or the check failed, 2 for bad usage or input, and 130 after Ctrl-C.
Wherever a snapshot is asked for, its name or digest in [the library](sharing.md#the-library) will do."""

VARIABLES = """\
## Variables

| Variable | Sets |
|---|---|
| `WEBLICA_HOME` | The user folder, with the library, the reply cache, the blocklist and the proxy's key. Default: `weblica` in `XDG_DATA_HOME`, or in `~/.local/share` |
| `WEBLICA_BROWSER`, `WEBLICA_HEADED_BROWSER` | The Chromium for episodes; the one for `record --headed` and `replay` |
| `WEBLICA_API_KEY`, `WEBLICA_JUDGE_API_KEY`, and OpenAI's own | [Keys and servers](models.md#keys) |
| `WEBLICA_PASSWORD` | A password that [signs in](security.md#which-passwords-sign-in) on replay in any task, and is kept out of what Weblica writes |
| `WEBLICA_TOKEN` | What [`serve`](adapters.md#openenv) demands of its clients |
| `WEBLICA_ALLOW_UNSANDBOXED` | With `1`, a model's code runs with your rights where there is no [sandbox](tools.md#the-sandbox) |
| `WEBLICA_PROXY_LOG` | With `debug`, the proxy prints its log |"""

Option = tuple[str, str]


def commands(context: click.Context) -> Iterator[click.Context]:
    if not isinstance(context.command, click.Group):
        yield context
        return
    for name, command in sorted(context.command.commands.items()):
        yield from commands(click.Context(command, context, name))


def options(context: click.Context) -> list[Option]:
    found = [option for option in context.command.params if isinstance(option, click.Option) and not option.hidden]
    return [described(option, context) for option in found if "--json" not in option.opts]


def described(option: click.Option, context: click.Context) -> Option:
    flags, _ = option.get_help_record(context)
    default = option.get_help_extra(context).get("default")
    return flags, " ".join([*(option.help or "").split(), *([f"Default: {default}."] if default else [])])


def prose(text: str) -> str:
    """Markdown would take `<image>` for a tag."""
    return text.replace("<", "&lt;")


def table(rows: list[Option]) -> str:
    cells = [[cell.replace("|", r"\|") for cell in (f"`{flags}`", prose(text))] for flags, text in rows]
    return "\n".join(["| Option | Meaning |", "|---|---|", *(f"| {flags} | {text} |" for flags, text in cells)])


def paragraphs(help_text: str) -> Iterator[str]:
    """click keeps the lines of a paragraph that begins with a backspace."""
    for paragraph in inspect.cleandoc(help_text).split("\n\n"):
        yield f"```text{paragraph[1:]}\n```" if paragraph.startswith("\b") else prose(paragraph)


def reference() -> str:
    contexts = {
        each.command_path.removeprefix("weblica "): each for each in commands(click.Context(main, info_name="weblica"))
    }
    takers: dict[Option, list[str]] = defaultdict(list)
    for name, context in contexts.items():
        for option in options(context):
            takers[option].append(name)
    groups: dict[tuple[str, ...], list[Option]] = defaultdict(list)
    for option, names in takers.items():
        groups[tuple(names)].append(option)
    groups = {names: group for names, group in groups.items() if len(names) >= SHARED_BY and len(group) > 1}
    shared = {option for group in groups.values() for option in group}

    index = [f"| {link(name)} | {each.command.get_short_help_str(200)} |" for name, each in contexts.items()]
    parts = [PREFACE, "\n".join(["| Command | Does |", "|---|---|", *index])]
    for name, context in contexts.items():
        usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
        parts += [f"## {name}", f"```text\n{usage}\n```", *paragraphs(context.command.help or "")]
        if own := [option for option in options(context) if option not in shared]:
            parts.append(table(own))
        if others := [f"`{option[0].split()[0]}`" for option in options(context) if option in shared]:
            parts.append(f"It takes these [shared options](#shared-options): {', '.join(others)}.")
    parts.append("## Shared options")
    for names, group in groups.items():
        parts += [f"Of {', '.join(map(link, names))}:", table(group)]
    return "\n\n".join([*parts, VARIABLES]) + "\n"


def link(name: str) -> str:
    return f"[`{name}`](#{name.replace(' ', '-')})"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
