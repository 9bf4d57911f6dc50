"""Tasks for `menu`. It also takes those of `nav`, which `navigation.go` leads through the menu if the site has one."""

from weblica.synth.kit.tasks import TaskBuilder, english, navigation


def open_shortcut(task: TaskBuilder) -> str:
    """Follows one of the menu's links to a filtered list."""
    facet = task.pick(task.site.facets[:1])
    value, token = task.pick(facet.options.items())
    navigation.go(task, f"{task.site.pages['all'].url}?{facet.key}={token}")
    task.expect_matches([record for record in task.site.records if record.values[facet.index].bare == value])
    task.facts.append(f"It shows all with {facet.name} {value}, and no others")
    return task.say("show", where=" " + task.say("whose.is", noun=english.noun(facet), value=value))
