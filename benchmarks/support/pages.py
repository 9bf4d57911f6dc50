"""The pages on which a step is timed, and their clicks.

No click changes what a site answers later, so that bare Chromium needs only a server without state.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from support.apps import RECIPES, running
from support.serving import CLICKS

import weblica

MUI_ARCHIVE = RECIPES.parent / "archives" / "page-mui-docs.wacz"
MUI_START = "https://mui.com/material-ui/api/accordion-actions/"


def click(selector: str, expect: str | None = None, count: int = 1) -> dict:
    return {"do": "click", "selector": selector, "count": count} | ({"expect": expect} if expect else {})


GITEA = [
    click("a[href='/ada/greenhouse/issues']", "Valve sticks when cold"),
    click(".issue-list-toolbar-right .dropdown:has-text('Sort')", "Least recently updated"),
    click("a:has-text('Valve sticks when cold')", "Seen below four degrees"),
    click("a[href='/ada/greenhouse/pulls']", "0 Closed"),
    click("a.muted[href='/ada/greenhouse']", "README.md"),
    click(".js-btn-clone-panel", "Download ZIP"),
    click("a[href='/ada/greenhouse/commits/branch/main']", "Commit Graph"),
    click("a.commit-summary, .commit-summary a", "1 changed"),
]
JUPYTERLAB = [
    click(".lm-MenuBar-item:has-text('File')", "New Launcher"),
    click(".lm-Menu-item:has-text('New Launcher')"),
    click(".jp-DirListing-item:has-text('harvest.csv')", "Delimiter", count=2),
    click(".lm-TabBar-tab[data-id=jp-running-sessions]", "Open tabs"),
    click(".lm-MenuBar-item:has-text('View')", "Activate Command Palette"),
    click(".lm-Menu-item:has-text('Activate Command Palette')", "Console"),
]
MUI = [
    click("nav a:text-is('AccordionDetails')", "AccordionDetails API"),
    click("nav a:text-is('Alert')", "Alert API"),
    click("button[aria-label='Toggle settings drawer']", "Direction"),
    click("button[value=dark]"),
    {"do": "click", "x": 600, "y": 30},
    click("nav a:text-is('Accordion')", "Accordion API"),
    click("button:has-text('v6.4.6')", "View all versions"),
]


def record_gitea(output: Path, apps: Path) -> None:
    with running("gitea", apps / "gitea") as url:
        weblica.record(f"{url}/ada/greenhouse", output, flows=[{"steps": GITEA}])


def record_jupyterlab(output: Path, apps: Path) -> None:
    """Signed in by a header, so that a reset loads the whole application and not its login page."""
    token = json.loads((RECIPES / "jupyterlab.json").read_text())["steps"][0]["text"]
    with running("jupyterlab", apps / "jupyterlab") as url:
        weblica.record(f"{url}/lab", output, flows=[{"steps": JUPYTERLAB}], headers={"Authorization": f"token {token}"})


def import_mui(output: Path, _: Path) -> None:
    weblica.import_archives(MUI_ARCHIVE, output, start=MUI_START)


@dataclass(frozen=True)
class Page:
    title: str
    steps: list[dict]
    source: Path | None = None
    """The file, outside this repository, that its snapshot is made from."""
    record: Callable[[Path, Path], None] | None = None
    """Makes the snapshot, given its path and the folder of the applications."""
    advert: tuple[int, int, int, int] = (0, 0, 0, 0)
    """A box that the page fills at random, and in which two screens may therefore differ."""


LIGHT = Page("the light page", CLICKS)
HEAVY = {
    "gitea": Page("Gitea", GITEA, RECIPES / "gitea.sh", record_gitea),
    "jupyterlab": Page("JupyterLab", JUPYTERLAB, RECIPES / "jupyterlab.sh", record_jupyterlab),
    "mui": Page("the MUI documentation", MUI, MUI_ARCHIVE, import_mui, advert=(356, 220, 976, 356)),
}
