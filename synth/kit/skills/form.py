"""Tasks for `form`: fill in a plain form and send it."""

from weblica.synth.kit.tasks import TaskBuilder, forms


def send_message(task: TaskBuilder) -> str:
    task.use_skill("form")
    return forms.open_form(task, "contact").finish()


def fill_profile(task: TaskBuilder) -> str:
    task.use_skill("form")
    return forms.open_form(task, "profile").finish()
