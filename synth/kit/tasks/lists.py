"""Filters and sorts a list of records: what to ask for, how to word it, and which controls do it."""

import math
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

from weblica.synth.kit.records import SiteAttribute, SiteRecord, make_value
from weblica.synth.kit.tasks import TaskBuilder, english, navigation, require


@dataclass(frozen=True)
class Condition:
    """One filter: an attribute has this value, or lies beyond it."""

    attribute: SiteAttribute
    value: str
    end: str = ""
    """Which end of a range the value is: "min" or "max". Empty if the value must be equal."""

    def holds(self, record: SiteRecord) -> bool:
        if not self.end:
            return record.values[self.attribute.index].bare == self.value
        return (self.attribute.rank_of(record) > float(self.value)) == (self.end == "min")


class Listing:
    """Opens a section's list, or that of all records, and tracks what it shows as the task filters and sorts it."""

    def __init__(self, task: TaskBuilder) -> None:
        self._task = task
        long = [section for section in task.site.sections if len(section.records) > task.site.page_size]
        self.section = task.pick(long) if long and task.maybe(0.65) else None
        self.url = (self.section or task.site.pages["all"]).url
        self.all_records = (self.section or task.site).records
        self.first_page = self.all_records[: task.site.page_size]
        self.last_page = math.ceil(len(self.all_records) / task.site.page_size)
        self.records = list(self.all_records)
        """The records that pass the filters, in their present order."""
        self._conditions: list[Condition] = []
        navigation.go(task, self.url)
        if self.section:
            task.facts.append(f"It looks in the section {self.section.name}")

    def name(self) -> str:
        return self._task.say("list.section", section=self.section.name) if self.section else self._task.say("list.all")

    def where(self) -> str:
        """The words that follow "the chairs", such as ' in Garden whose colour is red'. They may be empty."""
        place = f" {self._task.say('in.section', section=self.section.name)}" if self.section else ""
        clauses = [self._clause(condition) for condition in self._conditions]
        return f"{place} {english.listed(clauses)}" if clauses else place

    def filter(self, keep: SiteRecord, down_to: int, most_conditions: int = 3) -> None:
        """Applies conditions that `keep` meets, each of which leaves fewer records, until at most `down_to` remain."""
        task = self._task
        conditions = [Condition(one, keep.values[one.index].bare) for one in task.shuffled(task.site.facets)]
        if task.site.widgets["filter"] != "chips":
            conditions.insert(task.rng.randint(0, 3), self._draw_limit(keep))
        for condition in conditions:
            left = [record for record in self.records if condition.holds(record)]
            if len(self.records) > max(len(left), down_to) and len(self._conditions) < most_conditions:
                self.records = left
                self._conditions.append(condition)
                task.facts.append(f"It keeps to those {self._clause(condition)}")
        require(self._conditions)
        self._set_filters(task.site.widgets["filter"])
        task.use_skill("filter")

    def sort(self, untied: int) -> tuple[SiteAttribute, bool]:
        """Sorts so that no tie touches the first `untied` records. Returns the attribute, and whether it descends."""
        task = self._task
        by = task.pick(task.site.measures)
        descending = task.maybe()
        self.records.sort(key=by.rank_of, reverse=descending)
        require(len(set(map(by.rank_of, self.records[: untied + 1]))) == untied + 1)
        task.mentions += [record.values[by.index].shown for record in self.records[:untied]]
        if task.site.widgets["sort"] == "list":
            task.select("select[data-sort]", by.sort_key(descending))
        elif task.site.widgets["sort"] == "menu":
            task.click("[data-menu=sort] > button")
            task.click(f'[data-sort][value="{by.sort_key(descending)}"]')
        else:
            for _ in range(2 if descending else 1):
                task.click(f'[data-turn="{by.key}"]')
        task.facts.append(f"It goes by {by.name}, {'highest' if descending else 'lowest'} first")
        task.use_skill("sort")
        return by, descending

    def _draw_limit(self, keep: SiteRecord) -> Condition:
        """A range that ends at a round number which no record has, so that "under" and "up to" mean the same."""
        by = self._task.site.range_attribute
        low, high = self._task.pick(pairwise(sorted({Decimal(one.values[by.index].bare) for one in self.all_records})))
        rounded = (round((low + high) / 2, digits) for digits in range(-6, 12))
        bound = self._task.pick([bound for bound in rounded if low < bound < high][:1])
        require(by.kind != "money" or bound == round(bound, 2))  # the instruction shows no fraction of a cent
        return Condition(by, f"{bound:f}", "min" if by.rank_of(keep) > bound else "max")

    def _clause(self, condition: Condition) -> str:
        one = condition.attribute
        shown = make_value(one.name, one.kind, condition.value, one.unit).shown
        return self._task.say(f"whose.{condition.end or 'is'}", noun=english.noun(one), value=shown)

    def _set_filters(self, variant: str) -> None:
        if variant == "drawer":
            self._task.click("[data-open=filters]")
        for condition in sorted(self._conditions, key=lambda condition: condition.end):
            one = condition.attribute
            if condition.end:
                self._task.fill(f'[data-limit="{one.key}_{condition.end}"]', condition.value)
            elif variant == "lists":
                self._task.select(f'[data-facet="{one.key}"]', one.options[condition.value])
            else:
                self._task.click(f'[data-facet="{one.key}"][value="{one.options[condition.value]}"]')
        if variant == "drawer" or any(condition.end for condition in self._conditions):
            self._task.click("[data-apply]")
