"""A contact sheet of the kit's sites, to judge by eye whether they pass as different products.

It shows the first screens that a synth run kept in its folder, or else renders sites straight from a seed.
"""

import argparse
import io
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from PIL import Image
from playwright.sync_api import Route, sync_playwright

from weblica.browser.process.find import find_browser
from weblica.synth.kit.conventions import choose_widgets
from weblica.synth.kit.generate import describe
from weblica.synth.kit.render import file_name, render_files
from weblica.synth.kit.site_model import SiteModel
from weblica.synth.site import draw_spec
from weblica.synth.skills import known_skills

SCREEN = {"width": 1280, "height": 720}
GAP = 10
PAGES = {
    "home": lambda site: "/",
    "listing": lambda site: site.sections[0].url,
    "detail": lambda site: site.records[0].url,
    "article": lambda site: site.articles[0].url,
    "form": lambda site: site.pages["contact"].url,
}


def render(seed: int, numbers: range, kind: str) -> Iterator[Image.Image]:
    files: Mapping[str, bytes] = {}

    def serve(route: Route) -> None:
        name = file_name(urlsplit(route.request.url).path)
        media = {".css": "text/css", ".js": "text/javascript"}.get(Path(name).suffix, "text/html")
        route.fulfill(body=files[name], content_type=f"{media}; charset=utf-8")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=find_browser()).new_page(viewport=SCREEN)
        page.route("**", serve)
        for number in numbers:
            brief = draw_spec(seed, number, tuple(known_skills().values()))
            site = SiteModel(describe(brief), brief, choose_widgets(brief))
            files = render_files(site)
            print(number, site.look.style, site.description.category, sep="\t")
            page.goto(f"https://site-{number}.example{PAGES[kind](site)}")
            yield Image.open(io.BytesIO(page.screenshot()))


def lay_out(screens: list[Image.Image], columns: int, width: int) -> Image.Image:
    height, rows = width * SCREEN["height"] // SCREEN["width"], math.ceil(len(screens) / columns)
    sheet = Image.new("RGB", (columns * (width + GAP) + GAP, rows * (height + GAP) + GAP), "#8b8f97")
    for place, screen in enumerate(screens):
        row, column = divmod(place, columns)
        small = screen.resize((width, height), Image.Resampling.LANCZOS)
        sheet.paste(small, (GAP + column * (width + GAP), GAP + row * (height + GAP)))
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="of a synth run")
    parser.add_argument("-o", "--output", type=Path, default=Path("sites.jpg"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=24)
    parser.add_argument("--page", choices=PAGES, default="home")
    parser.add_argument("--columns", type=int, default=4)
    parser.add_argument("--width", type=int, default=480, help="of one screen")
    given = parser.parse_args()
    if given.folder:
        screens = [Image.open(path) for path in sorted(given.folder.rglob("*.jpg"))[given.first :][: given.count]]
    else:
        screens = list(render(given.seed, range(given.first, given.first + given.count), given.page))
    if not screens:
        parser.error("there are no screens to show")
    lay_out(screens, given.columns, given.width).save(given.output, quality=82, optimize=True)


if __name__ == "__main__":
    main()
