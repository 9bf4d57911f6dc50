"""`weblica envs`."""

from collections.abc import Iterator
from typing import Any

import click

from weblica.cli.output import report, reports


@click.command()
@click.argument("family", required=False)
@reports
def envs(family: str | None) -> None:
    """List the text environments, or those of one family, such as game."""
    from weblica.env.text.listing import list_envs

    report({"envs": list_envs(family)}, _lines)


def _lines(result: dict[str, Any]) -> Iterator[str]:
    width = max(len(listed["id"]) for listed in result["envs"])
    yield from (f"{listed['id']:{width}}  {listed['about']}".rstrip() for listed in result["envs"])
    yield "`weblica eval` and `weblica train` take an id in place of a task file. Options follow it, as in ID,max_turns=9."
