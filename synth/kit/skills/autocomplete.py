"""Tasks for `autocomplete`: type the start of a name, and take a suggestion."""

from weblica.synth.kit.tasks import TaskBuilder, english, forms

_FEW_SUGGESTIONS = 6


def create_alert(task: TaskBuilder) -> str:
    filler = forms.open_form(task, "alerts")
    count = task.pick((1, 2, 3)) if task.site.widgets["autocomplete"] == "tags" else 1
    return filler.finish(names=english.quoted_list(_take_suggestions(task, filler, "items", count)))


def set_location(task: TaskBuilder) -> str:
    filler = forms.open_form(task, "location")
    [place] = _take_suggestions(task, filler, "city", 1)
    city, land = place.split(", ")
    return filler.finish(city=city, land=f"the {land}" if land.startswith("United") else land)


def _take_suggestions(task: TaskBuilder, filler: forms.FormFiller, name: str, count: int) -> list[str]:
    """Draws `count` options of the field of this name, enters them and returns them."""
    field = filler.form.field(name)
    box = filler.box(field)
    options = task.sample(field.options, count)
    for option in options:
        if task.site.widgets["autocomplete"] == "picker":
            task.click(f"{box} .w-opener")
        task.fill(f"{box} input", _prefix_to_type(option, field.options))
        task.click(f'{box} [data-option="{field.options.index(option)}"]')
    filler.note(field, list(options), english.listed(options))
    task.use_skill("autocomplete")
    return options


def _prefix_to_type(option: str, options: tuple[str, ...]) -> str:
    """The shortest start of the option that brings up only a few suggestions."""
    for length in range(3, len(option)):
        prefix = option[:length].strip()
        if sum(prefix.lower() in other.lower() for other in options) <= _FEW_SUGGESTIONS:
            return prefix
    return option.strip()
