"""Tasks that end on a page or a list, or with something read there. Each returns its instruction."""

from urllib.parse import urlencode

from weblica.synth.kit.records import make_value
from weblica.synth.kit.site_model import Link
from weblica.synth.kit.tasks import finders, navigation
from weblica.synth.kit.tasks.builder import TaskBuilder, require
from weblica.synth.kit.tasks.english import extreme, listed, noun, quoted
from weblica.synth.kit.tasks.lists import Listing, expect_matches


def open_section(task: TaskBuilder) -> str:
    section = task.pick(task.site.sections)
    _end_at(task, section.url, section.name)
    return task.say("open.section", section=section.name)


def open_page(task: TaskBuilder) -> str:
    site = task.site
    link = task.pick(site.personal + [Link(article.title, article.url) for article in site.articles])
    _end_at(task, link.url, link.title)
    if link in site.personal and site.account_in_menu:
        task.use_skill("menu")
    return task.say("open.personal" if link in site.personal else "open.article", page=link.title)


def open_shortcut(task: TaskBuilder) -> str:
    """One of the menu's links to a filtered list."""
    site = task.site
    facet = task.pick(site.facets[:1])
    value, token = task.pick(facet.options.items())
    navigation.go(task, f"{site.pages['all'].url}?{facet.key}={token}")
    expect_matches(task, [record for record in site.records if record.values[facet.index].bare == value])
    task.facts.append(f"It shows all with {facet.name} {value}, and no others")
    return task.say("show", where=" " + task.say("whose.is", noun=noun(facet), value=value))


def read_article(task: TaskBuilder) -> str:
    article = task.pick(task.site.articles)
    fact = task.pick(article.facts)
    require(sum(other.label == fact.label for other in article.facts) == 1)
    navigation.go(task, article.url)
    task.use_skill("nav")
    others = [other for one in task.site.articles for other in one.facts if other.kind == fact.kind]
    task.facts.append(f"It reads {article.title}")
    task.expect_value(fact, f'[data-fact="{fact.key}"]', others)
    return task.say("read.article", page=article.title, fact=fact.label)


def run_search(task: TaskBuilder) -> str:
    site, names = task.site, task.site.conventions.parameters
    require(not task.steps)
    record = task.pick(site.records)
    query = task.pick([record.name, *(word for word in record.name.split() if word.isalpha() and len(word) > 3)])
    section = record.section if site.widgets["search"] == "scope" and task.maybe(0.7) else None
    navigation.send_query(task, navigation.type_query(task, query, section))
    asked = {names["query"]: query} | ({names["scope"]: section.key} if section else {})
    task.expect_at(f"{site.pages['search'].url}?{urlencode(asked)}")
    task.facts += [f"It ends on the results for {query}", *([f"They are from {section.name}"] if section else [])]
    task.use_skill("search")
    return task.say("search.within" if section else "search", query=query, section=record.section.name)


def show_filtered(task: TaskBuilder) -> str:
    listing = _narrowed(task, 2)
    expect_matches(task, listing.records)
    return task.say("show", where=listing.where())


def count_filtered(task: TaskBuilder) -> str:
    listing = _narrowed(task, 12)
    require(len(listing.records) > 1)
    task.mentions += [record.name for record in listing.records]
    task.expect_value(make_value("the count", "number", str(len(listing.records))), ".w-count")
    return task.say("count", where=listing.where())


def name_filtered(task: TaskBuilder) -> str:
    listing = _narrowed(task, 3)
    require(1 < len(listing.records) <= 4)
    task.expect_names([one.name for one in listing.records], ".results", (one.name for one in listing.whole))
    return task.say("name.all", where=listing.where())


def show_sorted(task: TaskBuilder) -> str:
    listing = Listing(task)
    by, falling = listing.sort(0)
    task.expect_at(f"{listing.url}?{task.site.conventions.parameters['sort']}={by.key}-{'desc' if falling else 'asc'}")
    expect_matches(task, listing.records)
    first = extreme(by, falling).split(" ")[0]
    return task.say("sort", list=listing.name(), noun=noun(by), first=first)


def name_top(task: TaskBuilder) -> str:
    listing, (count, in_words) = Listing(task), task.pick(((2, "two"), (3, "three")))
    by, falling = listing.sort(count)
    top = listing.records[:count]
    require(any(record not in listing.first_page for record in top))
    task.expect_names([one.name for one in top], ".results", (one.name for one in listing.records))
    return task.say("name.top", count=in_words, most=extreme(by, falling), where=listing.where())


def show_page(task: TaskBuilder) -> str:
    require(task.site.widgets["paginate"] != "more")
    listing = Listing(task)
    page = task.pick(range(2, -(-len(listing.whole) // task.site.page_size) + 1))
    navigation.turn_to(task, page, len(listing.whole))
    task.expect_at(f"{listing.url}?{task.site.conventions.parameters['page']}={page}")
    expect_matches(task, listing.records)
    task.facts.append(f"It ends on page {page}")
    return task.say("page", page=page, list=listing.name())


def read_best(task: TaskBuilder) -> str:
    rivals, by, highest = finders.draw_rivals(task)
    names, best = listed([quoted(record.name) for record in task.some(rivals, len(rivals))]), rivals[-1]
    value, in_table = best.values[by.index], finders.compare(task, rivals, by)
    evidence = f'[data-compared="{best.id}-{by.index}"]' if in_table else navigation.reveal(task, best, value)
    task.expect_value(value, evidence, (record.values[by.index] for record in rivals))
    return task.say("read.best", names=names, most=extreme(by, highest, len(rivals) == 2))


def show_comparison(task: TaskBuilder) -> str:
    rivals, _, _ = finders.draw_rivals(task)
    require(finders.compare(task, rivals))
    task.expect_stored("compare", [record.id for record in rivals])
    task.expect_at(task.site.pages["compare"].url)
    return task.say("comparison", names=listed([quoted(record.name) for record in rivals]))


def read_cell(task: TaskBuilder) -> str:
    site, page = task.site, navigation.go_to_page(task, "history")
    entry, column = task.pick(site.history), task.pick(("date", "handler", "points", "reference"))
    row = f'[data-entry="{entry.reference}"]'
    task.use_skill("table")
    task.facts.append(f"It reads the row {entry.reference}")
    task.mentions += [entry.record.name, entry.reference]
    if column == "reference":
        task.expect_names([entry.reference], f"{row} [data-cell=reference]", (one.reference for one in site.history))
        return task.say("cell.reference", page=page, name=entry.record.name)
    if column != "date" and site.widgets["table"] == "expanding":
        task.click(f"{row} [data-expand]")
    task.expect_value(entry.cells[column], f"{row} [data-cell={column}]", (one.cells[column] for one in site.history))
    which = task.say("row", reference=entry.reference, name=entry.record.name)
    return task.say("cell", page=page, row=which, noun=noun(entry.cells[column]))


def name_rows(task: TaskBuilder) -> str:
    history, page = task.site.history, navigation.go_to_page(task, "history")
    status = task.pick(history).cells["status"].bare
    references = [entry.reference for entry in history if entry.cells["status"].bare == status]
    require(1 < len(references) <= 4)
    task.use_skill("table")
    task.facts.append(f"It keeps to the rows that are {status}")
    task.mentions += [entry.record.name for entry in history if entry.reference in references]
    task.expect_names(references, ".w-table", (entry.reference for entry in history))
    return task.say("rows", page=page, status=status)


def read_comment(task: TaskBuilder) -> str:
    comment, page = finders.far_comment(task), navigation.go_to_page(task, "comments")
    part, box = task.pick(("day", "votes", "record")), f"[data-comment={comment.id}]"
    task.mentions += [comment.record.name, comment.remark]
    if part == "record":
        task.expect_names([comment.record.name], f"{box} a", (one.record.name for one in task.site.comments))
    else:
        others = (getattr(one, part) for one in task.site.comments)
        task.expect_value(getattr(comment, part), f"{box} [data-part={part}]", others)
    return task.say(f"comment.{part}", page=page, author=comment.author)


def _end_at(task: TaskBuilder, url: str, title: str) -> None:
    task.is_shallow = task.first_page.links_to(url) > 0
    navigation.go(task, url)
    task.use_skill("nav")
    task.expect_at(url)
    task.facts.append(f"It ends on the page {title}")


def _narrowed(task: TaskBuilder, down_to: int) -> Listing:
    listing = Listing(task)
    listing.narrow(task.pick(listing.whole[task.site.page_size :]), down_to, task.pick((1, 2, 2, 3)))
    return listing
