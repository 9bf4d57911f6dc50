"""Tasks for `filter`: narrow a list, and then show, count or name what is left."""

from weblica.synth.kit.records import make_value
from weblica.synth.kit.tasks import Found, TaskBuilder, lists, navigation, require


def find_only_match(task: TaskBuilder) -> Found:
    listing = lists.Listing(task)
    record = task.pick(listing.all_records[task.site.page_size :])
    listing.filter(record, down_to=1)
    require(listing.records == [record])
    navigation.open_result(task, record)
    return Found(record, task.say("only", where=listing.where()))


def show_matches(task: TaskBuilder) -> str:
    listing = _filtered(task, down_to=2)
    task.expect_matches(listing.records)
    return task.say("show", where=listing.where())


def count_matches(task: TaskBuilder) -> str:
    listing = _filtered(task, down_to=12)
    require(len(listing.records) > 1)
    task.mentions += [record.name for record in listing.records]
    task.expect_value(make_value("the count", "number", str(len(listing.records))), ".w-count")
    return task.say("count", where=listing.where())


def name_matches(task: TaskBuilder) -> str:
    listing = _filtered(task, down_to=3)
    require(1 < len(listing.records) <= 4)
    task.expect_names([one.name for one in listing.records], ".results", (one.name for one in listing.all_records))
    return task.say("name.all", where=listing.where())


def _filtered(task: TaskBuilder, down_to: int) -> lists.Listing:
    listing = lists.Listing(task)
    listing.filter(task.pick(listing.all_records[task.site.page_size :]), down_to, task.pick((1, 2, 2, 3)))
    return listing
