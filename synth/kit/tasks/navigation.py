"""Steps that move about a site, whichever widgets it has. Most start from the header or footer, so on any page."""

from weblica.core.actions import Hover, Press
from weblica.synth.kit.records import SiteRecord, SiteSection, Value
from weblica.synth.kit.tasks import TaskBuilder, require


def go(task: TaskBuilder, url: str) -> None:
    """Goes to a section, an article or one of the site's other pages, by the links that this site has for it."""
    site = task.site
    groups = [place for place, links in enumerate(site.menus.values()) if url in (link.url for link in links)]
    in_account = url in (link.url for link in site.personal + site.public)
    if url in (link.url for link in site.bar):
        task.follow(".w-nav", url)
    elif site.sections_in_menu and groups:
        _through_menu(task, groups[0], url)
    elif url in (section.url for section in site.sections):
        _through(task, "sections", url)
    elif url in (article.url for article in site.articles):
        _through(task, "help", url)
    elif not in_account or (url in (link.url for link in site.public) and task.maybe(0.25)):
        task.follow(".w-footer", url)
    elif site.account_in_menu:
        task.click("[data-menu=account] > button")
        task.follow("[data-menu=account]", url)
    else:
        task.follow(".w-tools", site.pages["account"].url)
        task.follow(".w-tiles", url)


def go_to_page(task: TaskBuilder, name: str) -> str:
    """Goes to the page of this name in `site.pages`, and returns its title."""
    go(task, task.site.pages[name].url)
    return task.site.pages[name].title


def open_result(task: TaskBuilder, record: SiteRecord) -> None:
    task.follow(".results", record.url)


def type_query(task: TaskBuilder, query: str, section: SiteSection | None = None) -> str:
    """Opens the search box and types into it. Returns the selector of its form."""
    variant = task.site.widgets["search"]
    form = ".w-search"
    if variant == "palette":
        task.click("[data-open=search]")
        form = ".w-live"
    elif variant == "icon" and not (task.at_start and 'class="w-search w-large"' in task.first_page.html):
        task.click("[data-menu=search] > button")
        form = "[data-menu=search] form"
    elif variant == "scope" and section:
        task.select(f"{form} select", section.key)
    task.fill(f"{form} input", query)
    return form


def send_query(task: TaskBuilder, form: str) -> None:
    if task.maybe():
        task.do(Press(key="Enter"))
    else:
        task.click(f"{form} button")
    task.at_start = False


def search_for(task: TaskBuilder, record: SiteRecord, query: str) -> None:
    form = type_query(task, query)
    if task.site.widgets["search"] == "palette":
        task.follow(".w-hits", record.url)
    else:
        send_query(task, form)
        open_result(task, record)


def open_record(task: TaskBuilder, record: SiteRecord) -> None:
    """Goes to a record's page by a short way, for tasks that are not about the way."""
    if record in record.section.records[: task.site.page_size]:
        go(task, record.section.url)
        open_result(task, record)
    else:
        search_for(task, record, record.name)


def open_tab(task: TaskBuilder, place: int) -> None:
    if task.site.widgets["tabs"] == "overflow":
        task.click("[data-menu=tabs] > button")
    task.click(f'[data-tab="{place}"]')
    task.use_skill("tabs")


def reveal(task: TaskBuilder, record: SiteRecord, value: Value) -> str:
    """Opens the tab of the record's page that has the value. Returns the selector of the element that shows it."""
    require(sum(other.label.lower() == value.label.lower() for other in record.values + record.extras) == 1)
    place = next(place for place, values in enumerate(task.site.panels(record).values()) if value in values)
    if place and task.site.tabbed:
        open_tab(task, place)
    return f'[data-fact="{value.key}"]'


def _through(task: TaskBuilder, hub: str, url: str) -> None:
    go_to_page(task, hub)
    task.follow(".w-tiles", url)


def _through_menu(task: TaskBuilder, group: int, url: str) -> None:
    variant = task.site.widgets["menu"]
    menu = "[data-menu=main]" if variant == "mega" else f"[data-menu=group{group}]"
    if variant == "hover":
        task.do(Hover(selector=f"{menu} > button"))
    elif variant == "drawer":
        task.click("[data-open=main]")
        task.click(f"{menu} > summary")
    else:
        task.click(f"{menu} > button")
    task.follow(menu, url)
    if task.first_page.links_to(url) <= 1:
        task.use_skill("menu")
