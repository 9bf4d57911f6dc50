"""Builds a `Site` from a description, and renders its files: its pages, its one style sheet and its one script."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from weblica.synth.kit.conventions import WIDGETS, choose_widgets
from weblica.synth.kit.data import read_text
from weblica.synth.kit.description import Description
from weblica.synth.kit.records import MONTHS
from weblica.synth.kit.site_model import SiteModel
from weblica.synth.kit.tasks.derive import derive_drafts
from weblica.synth.site import TODAY, Site, SiteSpec

_SCRIPTS = "base popups search listing fields calendar suggest basket sent forms records account".split()  # noqa: SIM905
"""The parts of site.js in order, since each may use what the earlier ones define as soon as it runs."""
_TEMPLATES = Environment(
    loader=PackageLoader("weblica.synth.kit"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)

KIT_SKILLS = tuple(WIDGETS)


def render_files(site: SiteModel) -> dict[str, bytes]:
    texts = {"site.css": f"{read_text('styles/widgets.css')}\n{site.look.css}", "site.js": _script(site)}
    for url, template, variables in _pages(site):
        given = {"site": site, "look": site.look, "section": None, "record": None, "article": None} | variables
        texts[file_name(url)] = _TEMPLATES.get_template(template).render(given)
    return {**site.look.files, **{name: text.encode(errors="replace") for name, text in texts.items()}}


def file_name(url: str) -> str:
    """The name of the file that serves this address."""
    return (f"{url}index.html" if url.endswith("/") else url).removeprefix("/")


def _pages(site: SiteModel) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each page's address, template and variables."""
    yield "/", "pages/home.html", {"title": site.name}
    for section in site.sections:
        yield section.url, "pages/listing.html", {"title": section.name, "section": section, "records": section.records}
    for record in site.records:
        yield record.url, "pages/detail.html", {"title": record.name, "record": record, "section": record.section}
    for article in site.articles:
        yield article.url, "pages/article.html", {"title": article.title, "article": article}
    for name, page in site.pages.items():
        template = "pages/listing.html" if name in ("all", "search") else "widgets/page.html"
        yield page.url, template, {"title": page.title, "name": name, "records": site.records}
    for letter, url in site.letters.items():
        title = f"{site.pages['index'].title}: {letter}"
        yield url, "widgets/page.html", {"title": title, "name": "letter", "letter": letter}


def _script(site: SiteModel) -> str:
    code = "\n".join(read_text(f"scripts/{name}.js") for name in _SCRIPTS)
    data = json.dumps(json.dumps(_script_data(site), separators=(",", ":")))
    return f'addEventListener("DOMContentLoaded", () => {{\nconst SITE = JSON.parse({data});\n{code}}});\n'


def _script_data(site: SiteModel) -> dict[str, Any]:
    return {
        "name": site.name,
        "widgets": site.widgets,
        "labels": site.labels,
        "keeping": site.conventions.bookmark_words,
        "parameters": site.conventions.parameters,
        "prefix": site.conventions.storage_prefix,
        "urls": {name: page.url for name, page in site.pages.items()},
        "today": TODAY.date().isoformat(),
        "months": MONTHS,
        "dateStyle": site.date_style,
        "pageSize": site.page_size,
        "looseSearch": site.loose_search,
        "orders": site.orders,
        "attributes": [asdict(one) | {"options": list(one.options.items())} for one in site.attributes],
        "limited": site.range_attribute.index,
        "forms": {name: asdict(form) for name, form in site.forms.items()},
        "basket": asdict(site.basket),
        "account": site.account,
        "pages": list(_searchable_pages(site)),
        "records": [
            {
                "id": one.id,
                "name": one.name,
                "url": one.url,
                "section": one.section.key,
                "within": one.section.name,
                "values": [value.bare for value in one.values],
                "shown": one.shown,
            }
            for one in site.records
        ],
    }


def _searchable_pages(site: SiteModel) -> Iterator[dict[str, str]]:
    """What search finds besides records: articles by their text, and the help and account pages by their title."""
    for article in site.articles:
        text = " ".join([*article.paragraphs, *(fact.label for fact in article.facts)])
        yield {"name": article.title, "url": article.url, "within": site.pages["help"].title, "text": text}
    for within, links in ((site.name, site.public), (site.pages["account"].title, site.personal)):
        for link in links:
            yield {"name": link.title, "url": link.url, "within": within, "text": ""}


def build(description: Description, spec: SiteSpec, widgets: Mapping[str, str] | None = None) -> Site:
    """`widgets` fixes the widget of some skills. The others get the one that the spec deals."""
    site = SiteModel(description, spec, choose_widgets(spec) | dict(widgets or {}))
    files = render_files(site)
    drafts = derive_drafts(site, files["index.html"].decode(), spec.rng("tasks"))
    return Site(site.name, description.category, site.look.style, files, drafts)
