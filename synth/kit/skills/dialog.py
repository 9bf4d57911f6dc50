"""Tasks for `dialog`: report or share a record, or choose cookies."""

from weblica.synth.kit.records import SiteRecord
from weblica.synth.kit.tasks import TaskBuilder, Wording, english, forms


def report(task: TaskBuilder, record: SiteRecord) -> Wording:
    return _send_in_dialog(task, record, "report")


def share(task: TaskBuilder, record: SiteRecord) -> Wording:
    task.use_skill("form")
    return _send_in_dialog(task, record, "share")


def choose_cookies(task: TaskBuilder) -> str:
    on_banner = task.site.consent_banner and not task.steps
    if on_banner:
        task.overlay_closer = None
    task.click(f"{'.w-consent' if on_banner else '.w-footer'} [data-open=cookies]")
    filler = forms.FormFiller(task, "cookies")
    allowed = task.sample(filler.form.fields, task.pick((1, 2)))
    filler.values = {field.name: False for field in filler.form.fields}
    for field in allowed:
        filler.tick(field)
        task.facts.append(f"{field.label} cookies are allowed")
    filler.send()
    task.use_skill("dialog")
    return task.say("cookies", kinds=english.listed([field.label.lower() for field in allowed]))


def _send_in_dialog(task: TaskBuilder, record: SiteRecord, name: str) -> Wording:
    task.click(f"[data-open={name}]")
    filler = forms.FormFiller(task, name)
    filler.send(record=record.id)
    task.use_skill("dialog")
    return name, {"details": filler.details()}
