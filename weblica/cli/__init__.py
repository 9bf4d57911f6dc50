"""The `weblica` command. A subcommand parses its arguments, calls the library and prints.

Subcommands import the library inside their functions, so that `--help` loads nothing heavy.
"""

import pkgutil
from importlib import import_module

import click

from weblica.cli import commands


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="weblica")
def main() -> None:
    """Record real web sites, and replay them offline as exact environments for web agents."""


for found in pkgutil.iter_modules(commands.__path__):
    for name, command in vars(import_module(f"{commands.__name__}.{found.name}")).items():
        if isinstance(command, click.Command) and not name.startswith("_"):
            main.add_command(command)
            for listed in (command, *getattr(command, "commands", {}).values()):
                listed.short_help = listed.get_short_help_str(limit=200)  # so that a list wraps it, and does not cut it
