"""The tasks of each skill, in a module of the skill's name. `common` has the parts that need no skill.

A skill contributes three kinds of function, each of which adds steps and checks to a `TaskBuilder`:

- A *finder* leads to one record's page, and says how the instruction refers to that record.
- A *goal* does something on a record's page. `tasks.derive` pairs finders with goals.
- A *recipe* makes a whole task, and returns its instruction.

A function that is listed twice below is drawn twice as often.
"""

from weblica.synth.kit.skills import (
    autocomplete,
    cart,
    common,
    compare,
    datepicker,
    dialog,
    filter,
    form,
    menu,
    nav,
    paginate,
    scroll,
    search,
    sort,
    table,
    tabs,
    wizard,
)
from weblica.synth.kit.tasks import Finder, Goal, Recipe

FINDERS: dict[str, tuple[Finder, ...]] = {
    "nav": (nav.find_by_browsing, nav.find_by_browsing, nav.find_in_index, nav.find_related),
    "search": (search.find_by_name, search.find_by_name, search.find_by_name, search.find_by_code),
    "filter": (filter.find_only_match,) * 2,
    "sort": (sort.find_by_rank,) * 3,
    "paginate": (paginate.find_by_position,) * 3,
    "menu": (common.find_by_name,) * 2,
    "table": (table.find_by_row,),
    "compare": (compare.find_winner,) * 2,
    "scroll": (scroll.find_by_comment,),
}
GOALS: dict[str, tuple[Goal, ...]] = {
    "wizard": (wizard.request_record,) * 2,
    "tabs": (tabs.read_tab, tabs.read_tab, tabs.read_tab_and_bookmark),
    "dialog": (dialog.report, dialog.share),
    "cart": (cart.add, cart.add, cart.swap, cart.order),
}
PLAIN_GOALS = (common.stay, common.stay, common.bookmark, common.bookmark, common.read, common.read, common.read)
REPEATABLE_GOALS = (common.bookmark, dialog.report, dialog.share)
"""Goals whose steps are the same on any record's page, so that they can be repeated on a wrong one as a near miss."""
RECIPES: dict[str, tuple[Recipe, ...]] = {
    "nav": (nav.open_section, nav.open_page, nav.read_article),
    "search": (search.run_search,),
    "filter": (filter.show_matches, filter.count_matches, filter.name_matches),
    "sort": (sort.show_sorted, sort.name_top),
    "paginate": (paginate.show_page,),
    "form": (form.send_message, form.send_message, form.fill_profile),
    "wizard": (wizard.request_from_start,),
    "menu": (nav.open_section, menu.open_shortcut, nav.open_page, nav.read_article),
    "tabs": (tabs.change_settings,),
    "dialog": (dialog.choose_cookies,),
    "datepicker": (datepicker.book_callback, datepicker.set_pause),
    "autocomplete": (autocomplete.create_alert, autocomplete.set_location),
    "table": (table.read_cell, table.name_rows, table.archive_rows, table.edit_cell),
    "compare": (compare.read_best, compare.show_comparison),
    "cart": (cart.remove_line, cart.change_line),
    "scroll": (scroll.read_comment, scroll.vote),
}
