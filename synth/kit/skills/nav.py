"""Tasks for `nav`: follow links to a section, a page, an article or a record."""

from weblica.synth.kit.site_model import Link
from weblica.synth.kit.skills import common
from weblica.synth.kit.tasks import Found, TaskBuilder, english, navigation, require


def find_by_browsing(task: TaskBuilder) -> Found:
    record = common.pick_unlinked(task, task.pick(task.site.sections).records[: task.site.page_size])
    found = common.open_in_section(task, record, "lead.browse")
    task.use_skill("nav")
    return found


def find_in_index(task: TaskBuilder) -> Found:
    require("index" in task.site.pages)
    record = common.pick_unlinked(task, task.site.records)
    navigation.go_to_page(task, "index")
    task.follow(".w-letters", task.site.letters[record.letter])
    task.follow(".w-index", record.url)
    task.use_skill("nav")
    task.facts.append(f"It finds {record.name}")
    return Found(record, task.say("named", name=record.name), "lead.browse", named=True)


def find_related(task: TaskBuilder) -> Found:
    first = find_by_browsing(task)
    place, record = task.pick(enumerate(first.record.related, 1))
    nth = english.ordinal(place)
    task.follow(".w-related", record.url)
    task.facts.append(f"It takes the {nth} related link")
    return Found(record, task.say("related", nth=nth, heading=task.site.labels["related"], other=first.phrase))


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


def _end_at(task: TaskBuilder, url: str, title: str) -> None:
    task.is_shallow = task.first_page.links_to(url) > 0
    navigation.go(task, url)
    task.use_skill("nav")
    task.expect_at(url)
    task.facts.append(f"It ends on the page {title}")
