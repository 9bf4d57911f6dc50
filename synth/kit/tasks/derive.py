"""Draws a site's tasks. Most join a way to find a record with something to do there, and a few join several tasks."""

import html
import re
from collections.abc import Callable
from itertools import cycle
from random import Random

from weblica.core.checks import AnswerCheck, StorageCheck
from weblica.synth.kit.site_model import SiteModel
from weblica.synth.kit.tasks import browsing, errands, finders, goals, navigation
from weblica.synth.kit.tasks.builder import WORDINGS, BadDraw, FirstPage, TaskBuilder, require
from weblica.synth.kit.tasks.english import lowered
from weblica.synth.kit.tasks.finders import Finder
from weblica.synth.kit.tasks.goals import Goal
from weblica.synth.proof import CLAIMS
from weblica.synth.site import TaskDraft
from weblica.tasks.answers import expectation_problem, is_right, is_shown

DRAFTS = 12
_PARTS = {6: 2, 11: 3}
"""The drafts that join several tasks, and how many."""
_TRIES = 60
_MOST_SHALLOW = 2
_MOST_STEPS = 16
_STATEMENT = re.compile(r"(I|My|The|A|Someone|Something|Of) ")

Kind = Callable[[TaskBuilder], str]

_FINDERS: dict[str, tuple[Finder, ...]] = {
    "nav": (finders.by_browsing, finders.by_browsing, finders.by_index, finders.by_relation),
    "search": (finders.by_search, finders.by_search, finders.by_search, finders.by_code),
    "filter": (finders.by_filters,) * 2,
    "sort": (finders.by_order,) * 3,
    "paginate": (finders.by_position,) * 3,
    "menu": (finders.by_name,) * 2,
    "table": (finders.by_entry,),
    "compare": (finders.by_comparing,) * 2,
    "scroll": (finders.by_comment,),
}
_GOALS: dict[str, tuple[Goal, ...]] = {
    "wizard": (goals.request,) * 2,
    "tabs": (goals.read_tab,) * 2,
    "dialog": (goals.report, goals.share),
    "cart": (goals.add, goals.add, goals.swap, goals.order),
}
_PLAIN_GOALS = (goals.stay, goals.stay, goals.keep, goals.keep, goals.read, goals.read, goals.read)
_OTHERS: dict[str, tuple[Kind, ...]] = {
    "nav": (browsing.open_section, browsing.open_page, browsing.read_article),
    "search": (browsing.run_search,),
    "filter": (browsing.show_filtered, browsing.count_filtered, browsing.name_filtered),
    "sort": (browsing.show_sorted, browsing.name_top),
    "paginate": (browsing.show_page,),
    "form": (errands.contact, errands.contact, errands.profile),
    "wizard": (errands.request,),
    "menu": (browsing.open_section, browsing.open_shortcut, browsing.open_page, browsing.read_article),
    "tabs": (errands.settings,),
    "dialog": (errands.cookies,),
    "datepicker": (errands.callback, errands.pause),
    "autocomplete": (errands.alert, errands.location),
    "table": (browsing.read_cell, browsing.name_rows, errands.archive, errands.edit_cell),
    "compare": (browsing.read_best, browsing.show_comparison),
    "cart": (errands.remove_line, errands.change_line),
    "scroll": (browsing.read_comment, errands.vote),
}
_SAME_FOR_ANY_RECORD = (goals.keep, goals.report, goals.share)


def derive_drafts(site: SiteModel, first_page_html: str, rng: Random) -> list[TaskDraft]:
    """The skills take turns."""
    deriver, skills = _Deriver(site, first_page_html, rng), site.conventions.skills
    turns = cycle(rng.sample(skills, len(skills)))
    for _ in range(3 * DRAFTS):
        if len(deriver.drafts) < DRAFTS:
            skill = next(turns)
            for parts in range(_PARTS.get(len(deriver.drafts), 1), 0, -1):
                if deriver.add(skill, parts):
                    break
    return deriver.drafts


class _Deriver:
    def __init__(self, site: SiteModel, first_page_html: str, rng: Random) -> None:
        self._site, self._rng = site, rng
        # A script adds the basket's count to the page.
        self._first_page = FirstPage(first_page_html, f"{_text_of(first_page_html)}\n{len(site.basket.lines)}")
        self._decks: dict[str, list[Kind]] = {}
        self._shallow = 0
        self.drafts: list[TaskDraft] = []

    def add(self, skill: str, parts: int) -> bool:
        kind = self._next_kind(skill)
        for attempt in range(1, _TRIES + 1):
            task = TaskBuilder(self._site, self._first_page, self._rng)
            try:
                sentences = [kind(task)]
                require(skill in task.skills)
                for _ in range(parts - 1):
                    require(all(isinstance(check, StorageCheck) for check in task.checks))
                    sentences.append(task.pick(_kinds(task.pick(self._site.conventions.skills)))(task))
                require(parts == 1 or task.answer is None)  # the last step must be one that the checks need
                self.drafts.append(self._finish(task, _joined(task, sentences)))
            except BadDraw:
                kind = self._next_kind(skill) if attempt % 4 == 0 else kind
            else:
                return True
        return False

    def _next_kind(self, skill: str) -> Kind:
        if not self._decks.get(skill):
            self._decks[skill] = self._rng.sample(kinds := _kinds(skill), len(kinds))
        return self._decks[skill].pop()

    def _finish(self, task: TaskBuilder, instruction: str) -> TaskDraft:
        checks = tuple(task.checks)
        require(len(task.steps) <= _MOST_STEPS and not expectation_problem(checks))
        require(all(instruction != other.instruction and checks != other.checks for other in self.drafts))
        require(not task.is_shallow or self._shallow < _MOST_SHALLOW)
        for check in checks:
            if isinstance(check, AnswerCheck):
                require(is_right(check, task.answer, instruction) and is_shown(check, task.answer or ""))
                require(not any(is_right(check, wrong, instruction) for wrong in (*CLAIMS, *check.rivals)))
                require(not is_shown(check, instruction) and not is_shown(check, self._first_page.text))
        self._shallow += task.is_shallow
        return TaskDraft(
            instruction=instruction,
            skills=tuple(task.skills),
            facts=tuple(task.facts),
            checks=checks,
            steps=tuple(task.steps),
            answer=task.answer,
            evidence=task.evidence,
            near_miss=() if any(other.near_miss for other in self.drafts) else tuple(task.near_miss),
        )


def _kinds(skill: str) -> list[Kind]:
    return [
        *(_about_record(finder=finder) for finder in _FINDERS.get(skill, ())),
        *(_about_record(goal=goal) for goal in _GOALS.get(skill, ())),
        *_OTHERS.get(skill, ()),
    ]


def _about_record(finder: Finder | None = None, goal: Goal | None = None) -> Kind:
    """The half that is not given is a plain one, or one of another of the site's skills."""

    def kind(task: TaskBuilder) -> str:
        asked = task.site.conventions.skills
        other_finders = [task.pick(_FINDERS[skill]) for skill in asked if skill in _FINDERS]
        other_goals = [task.pick(_GOALS[skill]) for skill in asked if skill in _GOALS]
        find = finder or task.pick(other_finders if other_finders and task.maybe() else [finders.by_name])
        act = goal or task.pick(other_goals if other_goals and task.maybe(0.2) else _PLAIN_GOALS)
        is_first, found = not task.steps, find(task)
        arrived = len(task.steps)
        wording, gaps = act(task, found.record)
        if is_first and act in _SAME_FOR_ANY_RECORD:
            astray = TaskBuilder(task.site, task.first_page, task.rng)
            navigation.reach(astray, task.pick(found.record.related))
            task.near_miss = astray.steps + task.steps[arrived:]
        if found.named and task.maybe(0.6):
            return task.say(wording, item=found.phrase, **gaps)
        lead = task.say(found.lead, item=found.phrase)
        then = f"{wording}.it" if f"{wording}.it" in WORDINGS else wording
        return f"{lead} {_capital(task.say(then, item=task.say('it'), **gaps))}"

    return kind


def _joined(task: TaskBuilder, sentences: list[str]) -> str:
    first, *later = sentences
    if later:
        task.near_miss = []
    joined = [_capital(first)]
    for place, sentence in enumerate(later, 1):
        link = "last" if 1 < place == len(later) else "then"
        joined += [task.say(f"{link}.statement" if _STATEMENT.match(sentence) else link), lowered(sentence)]
    return " ".join(joined)


def _capital(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:]


def _text_of(page: str) -> str:
    """All that the page could show. A tag may or may not part the words around it, so the text is there both ways."""
    shown = re.sub(r"(?s)<(style|script|dialog)\b.*?</\1>", " ", page)
    return html.unescape("\n".join(re.sub(r"<[^>]*>", gap, shown) for gap in ("\n", "")))
