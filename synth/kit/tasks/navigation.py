"""How to get about a site, whichever widgets it has. Each route starts from the header or footer, so from any page."""

from weblica.core.actions import Hover, Press
from weblica.synth.kit.records import SiteRecord, SiteSection, Value
from weblica.synth.kit.tasks.builder import TaskBuilder, require

_MOST_TURNS = 4


def go(trip: TaskBuilder, url: str) -> None:
    """To a section, an article or one of the site's other pages."""
    site = trip.site
    groups = [place for place, links in enumerate(site.menus.values()) if url in (link.url for link in links)]
    in_account = url in (link.url for link in site.personal + site.public)
    if url in (link.url for link in site.bar):
        trip.follow(".w-nav", url)
    elif site.sections_in_menu and groups:
        _through_menu(trip, groups[0], url)
    elif url in (section.url for section in site.sections):
        _through(trip, "sections", url)
    elif url in (article.url for article in site.articles):
        _through(trip, "help", url)
    elif not in_account or (url in (link.url for link in site.public) and trip.maybe(0.25)):
        trip.follow(".w-footer", url)
    elif site.account_in_menu:
        trip.click("[data-menu=account] > button")
        trip.follow("[data-menu=account]", url)
    else:
        trip.follow(".w-tools", site.pages["account"].url)
        trip.follow(".w-tiles", url)


def go_to_page(trip: TaskBuilder, name: str) -> str:
    """Returns its title."""
    go(trip, trip.site.pages[name].url)
    return trip.site.pages[name].title


def list_url(trip: TaskBuilder, section: SiteSection | None) -> str:
    return section.url if section else trip.site.pages["all"].url


def open_result(trip: TaskBuilder, record: SiteRecord) -> None:
    trip.follow(".results", record.url)


def type_query(trip: TaskBuilder, query: str, section: SiteSection | None = None) -> str:
    """Returns the selector of the form."""
    variant, form = trip.site.widgets["search"], ".w-search"
    if variant == "palette":
        trip.click("[data-open=search]")
        form = ".w-live"
    elif variant == "icon" and not (trip.at_start and 'class="w-search w-large"' in trip.first_page.html):
        trip.click("[data-menu=search] > button")
        form = "[data-menu=search] form"
    elif variant == "scope" and section:
        trip.select(f"{form} select", section.key)
    trip.fill(f"{form} input", query)
    return form


def send_query(trip: TaskBuilder, form: str) -> None:
    if trip.maybe():
        trip.do(Press(key="Enter"))
    else:
        trip.click(f"{form} button")
    trip.at_start = False


def search_for(trip: TaskBuilder, record: SiteRecord, query: str) -> None:
    form = type_query(trip, query)
    if trip.site.widgets["search"] == "palette":
        trip.follow(".w-hits", record.url)
    else:
        send_query(trip, form)
        open_result(trip, record)


def reach(trip: TaskBuilder, record: SiteRecord) -> None:
    """By a short way, where the way is not what the task is about."""
    if record in record.section.records[: trip.site.page_size]:
        go(trip, record.section.url)
        open_result(trip, record)
    else:
        search_for(trip, record, record.name)


def turn_to(trip: TaskBuilder, page: int, count: int) -> None:
    """From the first page of a list of `count` records."""
    variant, last = trip.site.widgets["paginate"], -(-count // trip.site.page_size)
    turns: list[int | str] = ["next"] * (page - 1)
    if variant == "numbers":
        turns = [page] if page == last else [*range(3, page, 2), page]
    elif variant == "field" and page > 2:
        trip.fill(".w-pager input", str(page))
        turns = ["typed"]
    require(len(turns) <= _MOST_TURNS)
    for turn in turns:
        trip.click(f'[data-go="{turn}"]')
    trip.needs("paginate")


def open_tab(trip: TaskBuilder, place: int) -> None:
    if trip.site.widgets["tabs"] == "overflow":
        trip.click("[data-menu=tabs] > button")
    trip.click(f'[data-tab="{place}"]')
    trip.needs("tabs")


def reveal(trip: TaskBuilder, record: SiteRecord, value: Value) -> str:
    """On the record's page. Returns the selector of what then shows the value."""
    require(sum(other.label.lower() == value.label.lower() for other in record.values + record.extras) == 1)
    place = next(place for place, values in enumerate(trip.site.panels(record).values()) if value in values)
    if place and trip.site.tabbed:
        open_tab(trip, place)
    return f'[data-fact="{value.key}"]'


def _through(trip: TaskBuilder, hub: str, url: str) -> None:
    go_to_page(trip, hub)
    trip.follow(".w-tiles", url)


def _through_menu(trip: TaskBuilder, group: int, url: str) -> None:
    variant = trip.site.widgets["menu"]
    menu = "[data-menu=main]" if variant == "mega" else f"[data-menu=group{group}]"
    if variant == "hover":
        trip.do(Hover(selector=f"{menu} > button"))
    elif variant == "drawer":
        trip.click("[data-open=main]")
        trip.click(f"{menu} > summary")
    else:
        trip.click(f"{menu} > button")
    trip.follow(menu, url)
    if trip.first_page.links_to(url) <= 1:
        trip.needs("menu")
