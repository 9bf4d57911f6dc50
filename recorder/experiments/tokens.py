"""Finds the fields that the site fills in anew for each visitor or instance, so that any visit's value will do."""

from collections.abc import Iterator, Sequence

from weblica.core.exchange import Exchange
from weblica.http.fields import general_name, names_item
from weblica.http.rules import Rule, endpoint
from weblica.http.values import SHORTEST_ID, as_time, looks_random, was_sent
from weblica.recorder.lab.lab import Lab
from weblica.recorder.rules.evidence import TOKEN_NAME


def is_given_token(field: str, one: str, other: str) -> bool:
    """Whether two values that the site gave for one field are tokens, rather than ids. A form may carry a time too."""
    if one == other or min(len(one), len(other)) < SHORTEST_ID or names_item(field):
        return False
    if as_time(one) and as_time(other):
        return field.startswith("form.")
    return looks_random(one) and looks_random(other) and bool(TOKEN_NAME.search(field))


def token_fields(lab: Lab, first: Sequence[Exchange], second: Sequence[Exchange]) -> set[str]:
    """The fields in which two runs of one flow sent different values, each of which the site had given."""
    found = set()
    counterparts = {(e.asked.step, endpoint(e.request)): e for e in second if lab.is_own(e)}
    for exchange in filter(lab.is_own, first):
        if other := counterparts.get((exchange.asked.step, endpoint(exchange.request))):
            theirs = dict(lab.rules.signature(other.request).fixed)
            earlier = [each for each in first if each.answered.order < exchange.asked.order and lab.is_content(each)]
            for name, value in lab.rules.signature(exchange.request).fixed:
                if is_given_token(name, value, theirs.get(name, value)) and was_sent(value, earlier, lab.read):
                    found.add(general_name(name))
    return found


def token_rules(lab: Lab, fields: set[str]) -> Iterator[Rule]:
    """A rule for each recorded endpoint that has one of these fields. A link may carry a form's token."""
    fields = fields | {f"query.{name.removeprefix('form.')}" for name in fields if name.startswith("form.")}
    why = "the site gave another value in each clean instance"
    for exchange in filter(lab.is_own, lab.job.spool.exchanges() if fields else ()):
        fixed = lab.rules.signature(exchange.request).fixed
        for name in fields & {general_name(name) for name, value in fixed if value}:
            yield Rule(endpoint=endpoint(exchange.request), field=name, treat="token", why=why)
