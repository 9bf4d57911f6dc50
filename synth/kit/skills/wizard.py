"""Tasks for `wizard`: make a request in a form of several steps."""

from weblica.synth.kit.records import SiteRecord
from weblica.synth.kit.tasks import TaskBuilder, Wording, forms


def request_record(task: TaskBuilder, record: SiteRecord) -> Wording:
    """Starts from the record's page, whose link answers the wizard's first step."""
    url = f"{task.site.pages['request'].url}?{task.site.conventions.parameters['item']}={record.id}"
    task.follow(".w-actions", url)
    return _finish(task, forms.FormFiller(task, "request"), record)


def request_from_start(task: TaskBuilder) -> str:
    filler = forms.open_form(task, "request")
    record = task.pick(task.site.records)
    filler.choose(filler.form.field("item"), record.name)
    filler.press_button()
    wording, gaps = _finish(task, filler, record)
    return task.say(wording, item=task.say("named", name=record.name), **gaps)


def _finish(task: TaskBuilder, filler: forms.FormFiller, record: SiteRecord) -> Wording:
    """Goes from the wizard's second step to its end."""
    for fields in list(task.site.stages.values())[1:-1]:
        for field in fields:
            filler.enter(field)
        if fields[-1].control != "buttons":  # a click on one of these also goes on to the next step
            filler.press_button()
    filler.send(item=record.name)
    task.use_skill("wizard")
    return "request", {"request": task.site.description.text.request, "details": filler.details()}
