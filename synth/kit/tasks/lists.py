"""Narrowing and ordering a list of records: what to ask for, how to say it, and which controls do it."""

from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

from weblica.core.checks import TextCheck
from weblica.synth.kit.records import SiteAttribute, SiteRecord, SiteSection, make_value
from weblica.synth.kit.tasks import navigation
from weblica.synth.kit.tasks.builder import TaskBuilder, require
from weblica.synth.kit.tasks.english import listed, noun


@dataclass(frozen=True)
class Condition:
    attribute: SiteAttribute
    value: str
    end: str = ""
    """Of a range: "min" or "max"."""

    def holds(self, record: SiteRecord) -> bool:
        given = record.values[self.attribute.index]
        if not self.end:
            return given.bare == self.value
        return (given.rank > float(self.value)) == (self.end == "min")


class Listing:
    """A section's list, or that of all records, which the trip opens."""

    def __init__(self, task: TaskBuilder) -> None:
        self._task, site = task, task.site
        long = [section for section in site.sections if len(section.records) > site.page_size]
        self.section: SiteSection | None = task.pick(long) if long and task.maybe(0.65) else None
        self.url, self.whole = navigation.list_url(task, self.section), site.listed(self.section)
        self.first_page = self.whole[: site.page_size]
        self.records = list(self.whole)
        """Those that are left, in the order that they now have."""
        self._conditions: list[Condition] = []
        navigation.go(task, self.url)
        if self.section:
            task.facts.append(f"It looks in the section {self.section.name}")

    def name(self) -> str:
        return self._task.say("list.section", section=self.section.name) if self.section else self._task.say("list.all")

    def where(self) -> str:
        """What follows "the chairs": ' in Garden whose colour is red'. It may be empty."""
        place = f" {self._task.say('in.section', section=self.section.name)}" if self.section else ""
        return f"{place} {listed([self._clause(one) for one in self._conditions])}" if self._conditions else place

    def narrow(self, around: SiteRecord, down_to: int, most_conditions: int = 3) -> None:
        """By conditions that this record meets, each of which leaves fewer."""
        task, site = self._task, self._task.site
        conditions = [Condition(one, around.values[one.index].bare) for one in task.some(site.facets, len(site.facets))]
        if site.widgets["filter"] != "chips":
            conditions.insert(task.rng.randint(0, 3), self._limit(around))
        for condition in conditions:
            left = [record for record in self.records if condition.holds(record)]
            if len(left) < len(self.records) > down_to and len(self._conditions) < most_conditions:
                self.records = left
                self._conditions.append(condition)
                task.facts.append(f"It keeps to those {self._clause(condition)}")
        require(self._conditions)
        self._set_filters()
        task.use_skill("filter")

    def sort(self, settled: int) -> tuple[SiteAttribute, bool]:
        """So that no tie touches the first `settled`. Returns by what, and whether the highest comes first."""
        task, variant = self._task, self._task.site.widgets["sort"]
        by, falling = task.pick(task.site.measures), task.maybe()
        self.records.sort(key=lambda record: record.values[by.index].rank, reverse=falling)
        require(len({record.values[by.index].rank for record in self.records[: settled + 1]}) == settled + 1)
        task.mentions += [record.values[by.index].shown for record in self.records[:settled]]
        order = f"{by.key}-{'desc' if falling else 'asc'}"
        if variant == "list":
            task.select("select[data-sort]", order)
        elif variant == "menu":
            task.click("[data-menu=sort] > button")
            task.click(f'[data-sort][value="{order}"]')
        else:
            for _ in range(1 + falling):
                task.click(f'[data-turn="{by.key}"]')
        task.facts.append(f"It goes by {by.name}, {'highest' if falling else 'lowest'} first")
        task.use_skill("sort")
        return by, falling

    def _limit(self, around: SiteRecord) -> Condition:
        """At a round number that no record has, so that "under" and "up to" mean the same."""
        by = self._task.site.limited
        low, high = self._task.pick(pairwise(sorted({Decimal(one.values[by.index].bare) for one in self.whole})))
        rounded = (round((low + high) / 2, digits) for digits in range(-6, 12))
        bound = self._task.pick([bound for bound in rounded if low < bound < high][:1])
        require(by.kind != "money" or bound == round(bound, 2))  # the instruction shows no fraction of a cent
        return Condition(by, f"{bound:f}", "min" if around.values[by.index].rank > bound else "max")

    def _clause(self, condition: Condition) -> str:
        one = condition.attribute
        shown = make_value(one.name, one.kind, condition.value, one.unit).shown
        return self._task.say(f"whose.{condition.end or 'is'}", noun=noun(one), value=shown)

    def _set_filters(self) -> None:
        task, variant = self._task, self._task.site.widgets["filter"]
        if variant == "drawer":
            task.click("[data-open=filters]")
        for condition in sorted(self._conditions, key=lambda condition: condition.end):
            key, token = condition.attribute.key, condition.attribute.options.get(condition.value, "")
            if condition.end:
                task.fill(f'[data-limit="{key}_{condition.end}"]', condition.value)
            elif variant == "lists":
                task.select(f'[data-facet="{key}"]', token)
            else:
                task.click(f'[data-facet="{key}"][value="{token}"]')
        if variant == "drawer" or any(condition.end for condition in self._conditions):
            task.click("[data-apply]")


def expect_matches(task: TaskBuilder, records: list[SiteRecord]) -> None:
    """The list on the screen is of just these records, however it came to be."""
    ids = " ".join(sorted(record.id for record in records))
    task.checks.append(
        TextCheck(text=ids, match="exact", expression="document.querySelector('[data-matches]').dataset.matches")
    )
