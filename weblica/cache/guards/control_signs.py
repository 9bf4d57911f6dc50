"""Evidence for the write guard from the control that the user acted on: its markup, its form and its label."""

import re
from urllib.parse import urlsplit

from weblica.core.exchange import Request
from weblica.core.trigger import TextField, Trigger
from weblica.core.urls import same_site
from weblica.core.vocabulary import concepts
from weblica.http.intent import is_title, names_object, operations, says_act, shows_form
from weblica.http.vocabulary import is_term, mentions, says, words_of

_SHORTEST_SOUGHT = 4


def is_sign_out(trigger: Trigger) -> bool:
    is_named_so = says(trigger.label, "signs_out", others=1) or mentions(trigger.look, "signs_out")
    return is_named_so and not is_title(trigger.link)


def is_search(trigger: Trigger) -> bool:
    """Whether the control looks for something, and hands nothing over."""
    if trigger.label.strip() == "+" or any(field.value and _is_personal(field, trigger) for field in trigger.fields):
        return False
    if trigger.in_search or any(field.used and _is_search_field(field) for field in trigger.fields):
        return True
    if says(trigger.label, "searches") or (trigger.submits and mentions(trigger.look, "searches")):
        return True
    filled = [field for field in trigger.fields if field.value]
    return trigger.submits and bool(filled) and all(map(_is_search_field, filled))


def insists(trigger: Trigger) -> bool:
    """Whether the page's structure alone shows a write: a confirmation, or markup that sends or asks for one."""
    agrees = is_term(trigger.label, "agrees") and mentions(trigger.question, "acts", "signs_out")
    return trigger.confirmed or trigger.marked or (agrees and not mentions(trigger.question, "consent"))


def hands_over(trigger: Trigger) -> bool:
    """Whether the control submits a form for a password, an address, a message or the like."""
    if not trigger.submits or is_search(trigger):
        return False
    return any(_is_personal(field, trigger) or mentions(field.name, "given_fields") for field in trigger.fields)


def sends_stored_text(trigger: Trigger) -> bool:
    """Whether the control submits a form that came filled in, as one for editing does."""
    return trigger.submits and any(field.value and not _is_search_field(field) for field in trigger.fields)


def orders_write(trigger: Trigger, site: str, url: str | None = None) -> bool:
    """Whether the control's label names a change.

    "Add a note" may only fetch a form. So for a GET of `url`, such a label counts only if the URL names what to change.
    """
    address = trigger.link or url
    if is_sign_out(trigger):
        return True
    if trigger.link and _leads_to_reading(trigger, site):
        return False
    if trigger.only_shows:
        return is_term(trigger.label, "acts")
    has_object = address is None or names_object(address) or bool(operations(Request("GET", address)))
    if says_act(trigger.label, has_object=has_object) or (has_object and _is_act_icon(trigger)):
        return True
    if mentions(trigger.question, "consent") or not _says_change(trigger):
        return False
    carries_data = trigger.submits and any(field.value for field in trigger.fields)
    return address is None or carries_data or (has_object and not shows_form(address))


def typed_texts(trigger: Trigger) -> list[str]:
    return [text for text in (trigger.typed, *(field.value for field in trigger.fields)) if text.strip()]


def personal_texts(trigger: Trigger) -> list[str]:
    """What the user entered as an address, a message or the like, in a form or not."""
    texts = [field.value for field in trigger.fields if _is_personal(field, trigger)]
    return [text for text in texts if len(text) >= _SHORTEST_SOUGHT]


def _says_change(trigger: Trigger) -> bool:
    if says(trigger.label, "changes"):
        return True
    if trigger.link:  # "Save 20%" and "Create a website" are advertisements
        return is_term(trigger.label, "edits", "sends") and not re.search(r"\d", trigger.label)
    marked_as_search = trigger.in_search or any(field.kind == "search" for field in trigger.fields)
    return says(trigger.label, "edits") or (says(trigger.label, "sends") and not marked_as_search)


def _leads_to_reading(trigger: Trigger, site: str) -> bool:
    """Whether a link's label is only the title of the page that it leads to."""
    slug = urlsplit(trigger.link).path.rstrip("/").rpartition("/")[2]
    repeats_address = len(words_of(slug)) > 2 and words_of(slug) == words_of(trigger.label)
    return repeats_address or is_title(trigger.link) or not same_site(trigger.link, site)


def _is_act_icon(trigger: Trigger) -> bool:
    if words_of(trigger.label):
        return False
    is_symbol = any(symbol in trigger.label for symbol in concepts("requests")["icons"]["zxx"])
    is_unnamed = trigger.nofollow and not re.search(r"[\d«»‹›<>←→]", trigger.label)  # but for a pager's
    return is_symbol or is_unnamed or mentions(trigger.look, "acts", "icons")


def _is_search_field(field: TextField) -> bool:
    if field.kind != "text":
        return field.kind == "search"
    return is_term(field.name, "asking_fields") or mentions(f"{field.name} {field.hint}", "searches")


def _is_personal(field: TextField, trigger: Trigger) -> bool:
    if field.kind == "textarea":
        return not trigger.in_search
    return field.kind == "personal" or mentions(field.name, "contact_fields", "secret_fields")
