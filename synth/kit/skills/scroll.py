"""Tasks for `scroll`: read, vote on or follow a comment that is far down its page."""

from weblica.synth.kit.initial_state import Comment
from weblica.synth.kit.tasks import Found, TaskBuilder, navigation


def find_by_comment(task: TaskBuilder) -> Found:
    comment, page = _go_to_comment(task)
    task.follow(f"[data-comment={comment.id}]", comment.record.url)
    return Found(comment.record, task.say("commented", author=comment.author, page=page))


def read_comment(task: TaskBuilder) -> str:
    comment, page = _go_to_comment(task)
    part = task.pick(("day", "votes", "record"))
    box = f"[data-comment={comment.id}]"
    task.mentions += [comment.record.name, comment.remark]
    if part == "record":
        task.expect_names([comment.record.name], f"{box} a", (one.record.name for one in task.site.comments))
    else:
        others = (getattr(one, part) for one in task.site.comments)
        task.expect_value(getattr(comment, part), f"{box} [data-part={part}]", others)
    return task.say(f"comment.{part}", page=page, author=comment.author)


def vote(task: TaskBuilder) -> str:
    comment, page = _go_to_comment(task)
    task.click(f"[data-comment={comment.id}] [data-helpful]")
    task.facts.append("It is marked, and no other is unless asked for")
    task.expect_among("helpful", comment.id)
    return task.say("vote", page=page, author=comment.author, helpful=task.site.labels["helpful"].lower())


def _go_to_comment(task: TaskBuilder) -> tuple[Comment, str]:
    """Opens the page of comments. Returns a comment far down it, and the page's title."""
    comment = task.pick(task.site.comments[12:26])
    task.use_skill("scroll")
    task.facts.append(f"It finds the comment by {comment.author}")
    return comment, navigation.go_to_page(task, "comments")
