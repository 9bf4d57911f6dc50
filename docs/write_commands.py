#!/usr/bin/env python3
"""Writes commands.md from the commands' own help. `make reference` runs it."""

import inspect
from collections.abc import Iterator
from pathlib import Path

import click

from weblica.cli import main
from weblica.cli.options.agent import agent_options
from weblica.cli.options.episodes import guard_options, tool_options, worker_options
from weblica.cli.options.judge import judge_options
from weblica.cli.options.model import model_options

PAGE = Path(__file__).with_name("commands.md")
SHARED = {
    "model": model_options(),
    "agent": agent_options,
    "judge": judge_options,
    "worker": worker_options,
    "guard": guard_options,
    "tool": tool_options,
}
"""The groups of options that are listed once, each with the decorator that adds it to a command."""

PREFACE = """\
<!-- Written by `make reference`. To change it, change the help in weblica/cli. -->

# Commands

This page lists every command and flag, as `weblica COMMAND --help` does.

```sh
weblica check shop.wacz --runs 5 --json
```

With `--json`, any command prints its result or its error as one JSON object. Progress goes to standard error.
The exit status is 0 for success, 1 if the job or the check failed, 2 for bad usage or input, and 130 after Ctrl-C.
A snapshot can be given by its path, or by its name or digest in [the library](sharing.md#the-library)."""

VARIABLES = """\
## Variables

| Variable | Sets |
|---|---|
| `WEBLICA_HOME` | The user folder, with the library, the reply cache, the blocklist and the proxy's key. Default: `weblica` in `XDG_DATA_HOME`, or in `~/.local/share` |
| `WEBLICA_BROWSER`, `WEBLICA_HEADED_BROWSER` | The Chromium for episodes, and the one for `record --headed` and `replay` |
| `WEBLICA_API_KEY`, `WEBLICA_JUDGE_API_KEY`, and OpenAI's own | [Keys and servers](models.md#keys) |
| `WEBLICA_PASSWORD` | A password that [signs in](security.md#which-passwords-sign-in) on replay in any task, and is kept out of what Weblica writes. [An app](app.md#passwords) gets it in place of a stand-in |
| `WEBLICA_PASSWORD_ADA` | The same for one user, here `ada` |
| `WEBLICA_TOKEN` | The token that clients of [`serve`](adapters.md#openenv) must send |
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
    text = " ".join((option.help or "").split())
    return flags, f"{text} Default: {default}." if default else text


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


def shared_groups() -> dict[str, list[Option]]:
    """Each option is in the first group that has it, since the agent's decorator adds the model's options too."""
    groups: dict[str, list[Option]] = {}
    for name, add_options in SHARED.items():
        command = click.command(name)(add_options(lambda: None))
        earlier = {option for group in groups.values() for option in group}
        groups[name] = [option for option in options(click.Context(command)) if option not in earlier]
    return groups


def section(name: str, context: click.Context, groups: dict[str, list[Option]]) -> Iterator[str]:
    usage = " ".join(context.command.collect_usage_pieces(context))
    yield f"## {name}"
    yield f"`{context.command_path} {usage}`"
    yield from paragraphs(context.command.help or "")
    taken = [title for title, group in groups.items() if set(group) <= set(options(context))]
    shared = {option for title in taken for option in groups[title]}
    if own := [option for option in options(context) if option not in shared]:
        yield table(own)
    if taken:
        yield "Shared options: " + ", ".join(f"[{title}](#{title}-options)" for title in taken) + "."


def reference() -> str:
    root = click.Context(main, info_name="weblica")
    contexts = {each.command_path.removeprefix("weblica "): each for each in commands(root)}
    groups = shared_groups()
    index = [f"| {link(name)} | {each.command.get_short_help_str(200)} |" for name, each in contexts.items()]
    parts = [PREFACE, "\n".join(["| Command | Does |", "|---|---|", *index])]
    for name, context in contexts.items():
        parts += section(name, context, groups)
    parts.append("## Shared options")
    for title, group in groups.items():
        parts += [f"### {title.capitalize()} options", table(group)]
    return "\n\n".join([*parts, VARIABLES]) + "\n"


def link(name: str) -> str:
    return f"[`{name}`](#{name.replace(' ', '-')})"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
