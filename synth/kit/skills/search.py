"""Tasks for `search`: find a record by its name or code, or just run a search."""

import re
from urllib.parse import urlencode

from weblica.synth.kit.records import SiteRecord
from weblica.synth.kit.skills import common
from weblica.synth.kit.tasks import Found, TaskBuilder, english, navigation, require

_WORD = re.compile(r"[^\W_]+")


def find_by_name(task: TaskBuilder) -> Found:
    record = _pick_buried(task)
    navigation.search_for(task, record, record.name)
    task.facts.append(f"It finds {record.name}")
    return Found(record, task.say("named", name=record.name), "lead.search", named=True)


def find_by_code(task: TaskBuilder) -> Found:
    code = task.pick(one for one in task.site.attributes if one.kind == "code")
    record = _pick_buried(task)
    query = record.values[code.index].bare
    require(0 < sum(_may_match(other, query) for other in task.site.records) <= 4)
    require(sum(other.values[code.index].bare == query for other in task.site.records) == 1)
    navigation.search_for(task, record, query)
    task.facts.append(f"It finds the one with {code.name} {query}")
    return Found(record, task.say("coded", noun=english.noun(code), code=query), "lead.search")


def run_search(task: TaskBuilder) -> str:
    require(not task.steps)
    names = task.site.conventions.parameters
    record = task.pick(task.site.records)
    query = task.pick([record.name, *(word for word in record.name.split() if word.isalpha() and len(word) > 3)])
    section = record.section if task.site.widgets["search"] == "scope" and task.maybe(0.7) else None
    navigation.send_query(task, navigation.type_query(task, query, section))
    parameters = {names["query"]: query}
    task.facts.append(f"It ends on the results for {query}")
    if section:
        parameters[names["scope"]] = section.key
        task.facts.append(f"They are from {section.name}")
    task.expect_at(f"{task.site.pages['search'].url}?{urlencode(parameters)}")
    task.use_skill("search")
    return task.say("search.within" if section else "search", query=query, section=record.section.name)


def _pick_buried(task: TaskBuilder) -> SiteRecord:
    """A record worth searching for: one beyond the first page of its section, if the site has enough such."""
    # The proof takes the first text that is typed for the query.
    require("search" in task.skills or not any(step.do == "fill" for step in task.steps))
    task.use_skill("search")
    buried = [record for section in task.site.sections for record in section.records[task.site.page_size :]]
    return common.pick_unlinked(task, buried if len(buried) >= 12 else task.site.records)


def _may_match(record: SiteRecord, query: str) -> bool:
    """Whether a word of the record's name or values starts with a word of the query."""
    text = " ".join([record.name, *(value.bare for value in record.values)])
    return any(word.startswith(tuple(_WORD.findall(query.lower()))) for word in _WORD.findall(text.lower()))
