"""Tasks for `compare`: set a few records side by side, and find the one that wins."""

from weblica.synth.kit.records import SiteAttribute, SiteRecord
from weblica.synth.kit.tasks import Found, TaskBuilder, english, navigation, require


def find_winner(task: TaskBuilder) -> Found:
    rivals, by, most = _draw_rivals(task)
    names = english.quoted_list(record.name for record in task.shuffled(rivals))
    task.mentions += [record.values[by.index].shown for record in rivals]
    if _compare(task, rivals, by):
        task.follow(".w-compare", rivals[-1].url)
    return Found(rivals[-1], task.say("winner", names=names, most=most))


def read_best(task: TaskBuilder) -> str:
    rivals, by, most = _draw_rivals(task)
    names = english.quoted_list(record.name for record in task.shuffled(rivals))
    best = rivals[-1]
    value = best.values[by.index]
    in_table = _compare(task, rivals, by)
    evidence = f'[data-compared="{best.id}-{by.index}"]' if in_table else navigation.reveal(task, best, value)
    task.expect_value(value, evidence, (record.values[by.index] for record in rivals))
    return task.say("read.best", names=names, most=most)


def show_comparison(task: TaskBuilder) -> str:
    rivals, _, _ = _draw_rivals(task)
    require(_compare(task, rivals))
    task.expect_matches(rivals)
    task.expect_at(task.site.pages["compare"].url)
    return task.say("comparison", names=english.quoted_list(record.name for record in rivals))


def _draw_rivals(task: TaskBuilder) -> tuple[list[SiteRecord], SiteAttribute, str]:
    """A few records of one section with the clear winner last, the attribute that decides, and words for the winner."""
    by = task.pick(task.site.measures)
    highest = task.maybe()
    rivals = task.sample(task.pick(task.site.sections).records, task.pick((2, 2, 3)))
    rivals.sort(key=by.rank_of, reverse=not highest)
    require(by.rank_of(rivals[-1]) != by.rank_of(rivals[-2]))
    return rivals, by, english.extreme(by, highest, of_two=len(rivals) == 2)


def _compare(task: TaskBuilder, rivals: list[SiteRecord], by: SiteAttribute | None = None) -> bool:
    """Ends on the comparison table. On a site without one, ends on the last rival's page and returns False."""
    variant = task.site.widgets["compare"]
    task.reserve("comparison")
    task.use_skill("compare")
    task.facts += [f"It considers {record.name}" for record in rivals]
    if variant == "pickers":
        task.follow(".w-tools", task.site.pages["compare"].url)
        for place, record in enumerate(task.shuffled(rivals)):
            task.select(f'[data-column="{place}"]', record.id)
    elif variant == "tray":
        for record in task.shuffled(rivals):
            navigation.open_record(task, record)
            task.click("[data-compare]")
        task.follow(".w-tray", task.site.pages["compare"].url)
    else:
        for record in rivals:
            navigation.open_record(task, record)
            if by and record is not rivals[-1]:
                navigation.reveal(task, record, record.values[by.index])
    return variant != "pages"
