"""Tasks for `sort`: order a list, and find or name the records at its top."""

from weblica.synth.kit.tasks import Found, TaskBuilder, english, lists, navigation, require


def find_by_rank(task: TaskBuilder) -> Found:
    listing = lists.Listing(task)
    rank = task.pick((1, 1, 1, 2, 3))
    if "filter" in task.site.conventions.skills and task.maybe():
        listing.filter(task.pick(listing.all_records), down_to=4, most_conditions=task.pick((1, 2)))
    by, descending = listing.sort(untied=rank)
    record = listing.records[rank - 1]
    where = listing.where()
    require(record not in listing.first_page)
    navigation.open_result(task, record)
    nth = f"{english.ordinal(rank)}-" if rank > 1 else ""
    most = nth + english.extreme(by, descending)
    return Found(record, task.say("extreme.among" if where else "extreme", most=most, where=where))


def show_sorted(task: TaskBuilder) -> str:
    listing = lists.Listing(task)
    by, descending = listing.sort(untied=0)
    task.expect_at(f"{listing.url}?{task.site.conventions.parameters['sort']}={by.sort_key(descending)}")
    task.expect_matches(listing.records)
    first = english.extreme(by, descending).split(" ")[0]
    return task.say("sort", list=listing.name(), noun=english.noun(by), first=first)


def name_top(task: TaskBuilder) -> str:
    listing = lists.Listing(task)
    count, in_words = task.pick(((2, "two"), (3, "three")))
    by, descending = listing.sort(untied=count)
    top = listing.records[:count]
    require(any(record not in listing.first_page for record in top))
    task.expect_names([one.name for one in top], ".results", (one.name for one in listing.records))
    return task.say("name.top", count=in_words, most=english.extreme(by, descending), where=listing.where())
