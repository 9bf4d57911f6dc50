"""Draws a site's tasks from the finders, goals and recipes in `kit.skills`, and drops those that proof would reject."""

import html
import re
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from random import Random

from weblica.core.checks import AnswerCheck, StorageCheck
from weblica.rollout.proof.proof import CLAIMS
from weblica.synth.kit.site_model import SiteModel
from weblica.synth.kit.skills import FINDERS, GOALS, PLAIN_GOALS, RECIPES, REPEATABLE_GOALS, common
from weblica.synth.kit.tasks import (
    WORDINGS,
    BadDraw,
    Finder,
    FirstPage,
    Goal,
    Recipe,
    TaskBuilder,
    english,
    forms,
    navigation,
    require,
)
from weblica.synth.site import TaskDraft
from weblica.tasks.answers import expectation_problem, is_right, is_shown

DRAFTS = 12
_PARTS = {6: 2, 11: 3}
"""For the drafts that join several tasks, by their index: how many tasks."""
_TRIES = 60
_MOST_SHALLOW = 2
_MOST_STEPS = 16
_REFERENCE_SHARE = 0.4
"""How likely a task that sends a form is to ask for the reference too."""
_STATEMENT = re.compile(r"(I|My|The|A|Someone|Something|Of) ")


def derive_drafts(site: SiteModel, first_page_html: str, rng: Random) -> list[TaskDraft]:
    """Up to `DRAFTS` tasks, for which the site's skills take turns."""
    # A script adds the basket's count to the page.
    first_page = FirstPage(first_page_html, f"{_text_of(first_page_html)}\n{len(site.basket.lines)}")
    deriver = _Deriver(site, first_page, rng)
    turns = cycle(rng.sample(site.conventions.skills, len(site.conventions.skills)))
    for _ in range(3 * DRAFTS):
        if len(deriver.drafts) < DRAFTS:
            skill = next(turns)
            for parts in range(_PARTS.get(len(deriver.drafts), 1), 0, -1):
                if deriver.add(skill, parts):
                    break
    return deriver.drafts


@dataclass
class _Deriver:
    site: SiteModel
    first_page: FirstPage
    rng: Random
    drafts: list[TaskDraft] = field(default_factory=list)
    decks: dict[str, list[Recipe]] = field(default_factory=dict)
    """Each skill's recipes that have not had their turn yet."""
    shallow_drafts: int = 0

    def add(self, skill: str, parts: int) -> bool:
        """Tries to add a draft that needs the skill and joins so many tasks. Returns whether it could."""
        recipe = self._next_recipe(skill)
        for attempt in range(1, _TRIES + 1):
            task = TaskBuilder(self.site, self.first_page, self.rng)
            try:
                sentences = [recipe(task)]
                require(skill in task.skills)
                for _ in range(parts - 1):
                    require(all(isinstance(check, StorageCheck) for check in task.checks))
                    further = task.pick(_recipes(task.pick(self.site.conventions.skills)))
                    sentences.append(further(task))
                require(parts == 1 or task.answer is None)  # the last step must be one that the checks need
                if parts == 1 and task.reference and task.maybe(_REFERENCE_SHARE):
                    sentences = [f"{sentences[0]} {forms.ask_reference(task, task.reference)}"]
                self.drafts.append(self._finish(task, _join(task, sentences), has_near_miss=parts == 1))
                return True
            except BadDraw:
                if attempt % 4 == 0:
                    recipe = self._next_recipe(skill)
        return False

    def _next_recipe(self, skill: str) -> Recipe:
        if not self.decks.get(skill):
            recipes = _recipes(skill)
            self.decks[skill] = self.rng.sample(recipes, len(recipes))
        return self.decks[skill].pop()

    def _finish(self, task: TaskBuilder, instruction: str, has_near_miss: bool) -> TaskDraft:
        """Raises BadDraw for a task that is too long, repeats another, or gives its answer away."""
        checks = (*task.checks, task.account_check())
        require(len(task.steps) <= _MOST_STEPS and not expectation_problem(checks))
        require(all(instruction != other.instruction and checks != other.checks for other in self.drafts))
        require(not task.is_shallow or self.shallow_drafts < _MOST_SHALLOW)
        for check in checks:
            if isinstance(check, AnswerCheck):
                require(is_right(check, task.answer, instruction) and is_shown(check, task.answer or ""))
                require(not any(is_right(check, wrong, instruction) for wrong in (*CLAIMS, *check.rivals)))
                require(not is_shown(check, instruction) and not is_shown(check, self.first_page.text))
        self.shallow_drafts += task.is_shallow
        return TaskDraft(
            instruction=instruction,
            skills=tuple(task.skills),
            facts=tuple(task.facts),
            checks=checks,
            steps=tuple(task.steps),
            answer=task.answer,
            evidence=task.evidence,
            near_miss=tuple(task.near_miss) if has_near_miss and not any(one.near_miss for one in self.drafts) else (),
        )


def _recipes(skill: str) -> list[Recipe]:
    return [
        *(partial(_find_and_act, finder=finder) for finder in FINDERS.get(skill, ())),
        *(partial(_find_and_act, goal=goal) for goal in GOALS.get(skill, ())),
        *RECIPES.get(skill, ()),
    ]


def _find_and_act(task: TaskBuilder, finder: Finder | None = None, goal: Goal | None = None) -> str:
    """Pairs a finder with a goal. The one that is not given is a plain one, or belongs to any of the site's skills."""
    finders = [task.pick(FINDERS[skill]) for skill in task.site.conventions.skills if skill in FINDERS]
    goals = [task.pick(GOALS[skill]) for skill in task.site.conventions.skills if skill in GOALS]
    finder = finder or task.pick(finders if finders and task.maybe() else [common.find_by_name])
    goal = goal or task.pick(goals if goals and task.maybe(0.2) else PLAIN_GOALS)
    is_first_part = not task.steps
    found = finder(task)
    steps_to_find = len(task.steps)
    wording, gaps = goal(task, found.record)
    if is_first_part and goal in REPEATABLE_GOALS:
        astray = TaskBuilder(task.site, task.first_page, task.rng)
        navigation.open_record(astray, task.pick(found.record.related))
        task.near_miss = astray.steps + task.steps[steps_to_find:]
    if found.named and task.maybe(0.6):
        return task.say(wording, item=found.phrase, **gaps)
    lead = task.say(found.lead, item=found.phrase)
    then = f"{wording}.it" if f"{wording}.it" in WORDINGS else wording
    return f"{lead} {english.capitalized(task.say(then, item=task.say('it'), **gaps))}"


def _join(task: TaskBuilder, sentences: list[str]) -> str:
    """One instruction from those of several tasks, with words such as "Then" between them."""
    first, *later = sentences
    joined = [english.capitalized(first)]
    for place, sentence in enumerate(later, 1):
        link = "last" if 1 < place == len(later) else "then"
        joined += [task.say(f"{link}.statement" if _STATEMENT.match(sentence) else link), english.lowered(sentence)]
    return " ".join(joined)


def _text_of(page: str) -> str:
    """All that the page could show. A tag may or may not part the words around it, so the text is there both ways."""
    shown = re.sub(r"(?s)<(style|script|dialog)\b.*?</\1>", " ", page)
    return html.unescape("\n".join(re.sub(r"<[^>]*>", gap, shown) for gap in ("\n", "")))
