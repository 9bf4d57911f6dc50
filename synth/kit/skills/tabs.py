"""Tasks for `tabs`: read a value or change settings on a tab that is not open at first."""

from weblica.synth.kit.records import SiteRecord
from weblica.synth.kit.skills import common
from weblica.synth.kit.tasks import TaskBuilder, Wording, english, navigation


def read_tab(task: TaskBuilder, record: SiteRecord) -> Wording:
    return common.read(task, record, task.pick(list(task.site.panels(record).values())[1:]))


def read_tab_and_bookmark(task: TaskBuilder, record: SiteRecord) -> Wording:
    _, question = read_tab(task, record)
    _, change = common.bookmark(task, record)
    return "keep.read", question | change


def change_settings(task: TaskBuilder) -> str:
    page = navigation.go_to_page(task, "settings")
    tabs = list(task.site.switches.values())
    switched_on = task.site.switched_on
    wishes = []
    for place in sorted(task.sample(range(1, len(tabs)), task.pick((1, 1, 2, 3)))):
        name, was_on = task.pick(tabs[place].items())
        state = "off" if was_on else "on"
        navigation.open_tab(task, place)
        task.click(f'[data-switch][value="{name}"]')
        switched_on = [other for other in switched_on if other != name]
        if not was_on:
            switched_on.append(name)
        wishes.append(task.say(f"switch.{state}", name=name))
        task.facts.append(f"{name} is {state}")
    task.expect_stored("settings", switched_on)
    return task.say("settings", page=page, wishes=english.listed(wishes))
