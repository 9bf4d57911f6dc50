"""The `weblica` command. Each subcommand parses, calls the library and prints, and imports what it needs itself."""

import click

from weblica.cli import checking, inspecting, recording, replaying, trying


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="weblica")
def main() -> None:
    """Record real web sites, and replay them offline as exact environments for web agents."""


for command in (
    trying.doctor,
    trying.demo,
    recording.record,
    recording.recover,
    replaying.replay,
    checking.check,
    inspecting.inspect,
    inspecting.rules,
):
    main.add_command(command)
