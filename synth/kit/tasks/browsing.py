"""Tasks that end on a page or a list, or with something read there. Each returns its instruction."""

from urllib.parse import urlencode

from weblica.synth.kit.records import make_value
from weblica.synth.kit.site_model import Link
from weblica.synth.kit.tasks import finders, navigation
from weblica.synth.kit.tasks.builder import TaskBuilder, require
from weblica.synth.kit.tasks.english import extreme, listed, noun, quoted
from weblica.synth.kit.tasks.lists import Listing, expect_matches


def open_section(trip: TaskBuilder) -> str:
    section = trip.pick(trip.site.sections)
    _end_at(trip, section.url, section.name)
    return trip.say("open.section", section=section.name)


def open_page(trip: TaskBuilder) -> str:
    site = trip.site
    link = trip.pick(site.personal + [Link(article.title, article.url) for article in site.articles])
    _end_at(trip, link.url, link.title)
    if link in site.personal and site.account_in_menu:
        trip.needs("menu")
    return trip.say("open.personal" if link in site.personal else "open.article", page=link.title)


def open_shortcut(trip: TaskBuilder) -> str:
    """One of the menu's links to a filtered list."""
    site = trip.site
    facet = trip.pick(site.facets[:1])
    value, token = trip.pick(facet.options.items())
    navigation.go(trip, f"{site.pages['all'].url}?{facet.key}={token}")
    expect_matches(trip, [record for record in site.records if record.values[facet.index].bare == value])
    trip.facts.append(f"It shows all with {facet.name} {value}, and no others")
    return trip.say("show", where=" " + trip.say("whose.is", noun=noun(facet), value=value))


def read_article(trip: TaskBuilder) -> str:
    article = trip.pick(trip.site.articles)
    fact = trip.pick(article.facts)
    require(sum(other.label == fact.label for other in article.facts) == 1)
    navigation.go(trip, article.url)
    trip.needs("nav")
    others = [other for one in trip.site.articles for other in one.facts if other.kind == fact.kind]
    trip.facts.append(f"It reads {article.title}")
    trip.expect_value(fact, f'[data-fact="{fact.key}"]', others)
    return trip.say("read.article", page=article.title, fact=fact.label)


def run_search(trip: TaskBuilder) -> str:
    site, names = trip.site, trip.site.scheme.parameters
    require(not trip.steps)
    record = trip.pick(site.records)
    query = trip.pick([record.name, *(word for word in record.name.split() if word.isalpha() and len(word) > 3)])
    section = record.section if site.widgets["search"] == "scope" and trip.maybe(0.7) else None
    navigation.send_query(trip, navigation.type_query(trip, query, section))
    asked = {names["query"]: query} | ({names["scope"]: section.key} if section else {})
    trip.expect_at(f"{site.pages['search'].url}?{urlencode(asked)}")
    trip.facts += [f"It ends on the results for {query}", *([f"They are from {section.name}"] if section else [])]
    trip.needs("search")
    return trip.say("search.within" if section else "search", query=query, section=record.section.name)


def show_filtered(trip: TaskBuilder) -> str:
    listing = _narrowed(trip, 2)
    expect_matches(trip, listing.records)
    return trip.say("show", where=listing.where())


def count_filtered(trip: TaskBuilder) -> str:
    listing = _narrowed(trip, 12)
    require(len(listing.records) > 1)
    trip.mentions += [record.name for record in listing.records]
    trip.expect_value(make_value("the count", "number", str(len(listing.records))), ".w-count")
    return trip.say("count", where=listing.where())


def name_filtered(trip: TaskBuilder) -> str:
    listing = _narrowed(trip, 3)
    require(1 < len(listing.records) <= 4)
    trip.expect_names([one.name for one in listing.records], ".results", (one.name for one in listing.whole))
    return trip.say("name.all", where=listing.where())


def show_sorted(trip: TaskBuilder) -> str:
    listing = Listing(trip)
    by, falling = listing.sort(0)
    trip.expect_at(f"{listing.url}?{trip.site.scheme.parameters['sort']}={by.key}-{'desc' if falling else 'asc'}")
    expect_matches(trip, listing.records)
    first = extreme(by, falling).split(" ")[0]
    return trip.say("sort", list=listing.name(), noun=noun(by), first=first)


def name_top(trip: TaskBuilder) -> str:
    listing, (count, in_words) = Listing(trip), trip.pick(((2, "two"), (3, "three")))
    by, falling = listing.sort(count)
    top = listing.records[:count]
    require(any(record not in listing.first_page for record in top))
    trip.expect_names([one.name for one in top], ".results", (one.name for one in listing.records))
    return trip.say("name.top", count=in_words, most=extreme(by, falling), where=listing.where())


def show_page(trip: TaskBuilder) -> str:
    require(trip.site.widgets["paginate"] != "more")
    listing = Listing(trip)
    page = trip.pick(range(2, -(-len(listing.whole) // trip.site.page_size) + 1))
    navigation.turn_to(trip, page, len(listing.whole))
    trip.expect_at(f"{listing.url}?{trip.site.scheme.parameters['page']}={page}")
    expect_matches(trip, listing.records)
    trip.facts.append(f"It ends on page {page}")
    return trip.say("page", page=page, list=listing.name())


def read_best(trip: TaskBuilder) -> str:
    rivals, by, highest = finders.draw_rivals(trip)
    names, best = listed([quoted(record.name) for record in trip.some(rivals, len(rivals))]), rivals[-1]
    value, in_table = best.values[by.index], finders.compare(trip, rivals, by)
    evidence = f'[data-compared="{best.id}-{by.index}"]' if in_table else navigation.reveal(trip, best, value)
    trip.expect_value(value, evidence, (record.values[by.index] for record in rivals))
    return trip.say("read.best", names=names, most=extreme(by, highest, len(rivals) == 2))


def show_comparison(trip: TaskBuilder) -> str:
    rivals, _, _ = finders.draw_rivals(trip)
    require(finders.compare(trip, rivals))
    trip.expect_stored("compare", [record.id for record in rivals])
    trip.expect_at(trip.site.pages["compare"].url)
    return trip.say("comparison", names=listed([quoted(record.name) for record in rivals]))


def read_cell(trip: TaskBuilder) -> str:
    site, page = trip.site, navigation.go_to_page(trip, "history")
    entry, column = trip.pick(site.history), trip.pick(("date", "handler", "points", "reference"))
    row = f'[data-entry="{entry.reference}"]'
    trip.needs("table")
    trip.facts.append(f"It reads the row {entry.reference}")
    trip.mentions += [entry.record.name, entry.reference]
    if column == "reference":
        trip.expect_names([entry.reference], f"{row} [data-cell=reference]", (one.reference for one in site.history))
        return trip.say("cell.reference", page=page, name=entry.record.name)
    if column != "date" and site.widgets["table"] == "expanding":
        trip.click(f"{row} [data-expand]")
    trip.expect_value(entry.cells[column], f"{row} [data-cell={column}]", (one.cells[column] for one in site.history))
    which = trip.say("row", reference=entry.reference, name=entry.record.name)
    return trip.say("cell", page=page, row=which, noun=noun(entry.cells[column]))


def name_rows(trip: TaskBuilder) -> str:
    history, page = trip.site.history, navigation.go_to_page(trip, "history")
    status = trip.pick(history).cells["status"].bare
    references = [entry.reference for entry in history if entry.cells["status"].bare == status]
    require(1 < len(references) <= 4)
    trip.needs("table")
    trip.facts.append(f"It keeps to the rows that are {status}")
    trip.mentions += [entry.record.name for entry in history if entry.reference in references]
    trip.expect_names(references, ".w-table", (entry.reference for entry in history))
    return trip.say("rows", page=page, status=status)


def read_comment(trip: TaskBuilder) -> str:
    comment, page = finders.far_comment(trip), navigation.go_to_page(trip, "comments")
    part, box = trip.pick(("day", "votes", "record")), f"[data-comment={comment.id}]"
    trip.mentions += [comment.record.name, comment.remark]
    if part == "record":
        trip.expect_names([comment.record.name], f"{box} a", (one.record.name for one in trip.site.comments))
    else:
        others = (getattr(one, part) for one in trip.site.comments)
        trip.expect_value(getattr(comment, part), f"{box} [data-part={part}]", others)
    return trip.say(f"comment.{part}", page=page, author=comment.author)


def _end_at(trip: TaskBuilder, url: str, title: str) -> None:
    trip.is_shallow = trip.first_page.links_to(url) > 0
    navigation.go(trip, url)
    trip.needs("nav")
    trip.expect_at(url)
    trip.facts.append(f"It ends on the page {title}")


def _narrowed(trip: TaskBuilder, down_to: int) -> Listing:
    listing = Listing(trip)
    listing.narrow(trip.pick(listing.whole[trip.site.page_size :]), down_to, trip.pick((1, 2, 2, 3)))
    return listing
