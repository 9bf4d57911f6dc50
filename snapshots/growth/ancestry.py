"""Proves that a snapshot is another with only visits added, so that a task pinned to that one may play on it."""

from weblica.http.rules import Rules
from weblica.snapshots.format.manifest import Ancestor
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.writer import digest_of


def as_ancestor(snapshot: Snapshot, later: Rules) -> Ancestor:
    """What a grown snapshot with the `later` rules must note, for this one to be made of it again."""
    own = {(rule.endpoint, rule.field) for rule in snapshot.rules.all}
    return Ancestor(
        digest=snapshot.digest,
        parents=snapshot.manifest.parents,
        visits=len(snapshot.manifest.visits),
        operations=len(snapshot.rules.findings.operations),
        lacks=tuple((rule.endpoint, rule.field) for rule in later.all if (rule.endpoint, rule.field) not in own),
    )


def has_grown_from(snapshot: Snapshot, digest: str) -> bool:
    """Takes away what was added since that ancestor, and sees whether the rest has its digest."""
    ancestors = snapshot.manifest.grown_from
    place = next((place for place, ancestor in enumerate(ancestors) if ancestor.digest == digest), None)
    if place is None:
        return False
    ancestor, findings = ancestors[place], snapshot.rules.findings
    if not all(visit.grown for visit in snapshot.manifest.visits[ancestor.visits :]):
        return False
    added = {name for later in ancestors[place:] for name in later.lacks}
    gives_role = any(rule.role for rule in snapshot.rules.all if (rule.endpoint, rule.field) in added)
    if gives_role or any(found.does != "message" for found in findings.operations[ancestor.operations :]):
        return False  # growth adds only the rules for secrets, and assumed messages
    then = {
        "visits": snapshot.manifest.visits[: ancestor.visits],
        "parents": ancestor.parents,
        "grown_from": ancestors[:place],
    }
    rules = Rules(
        (rule for rule in snapshot.rules.all if (rule.endpoint, rule.field) not in added),
        findings.model_copy(update={"operations": findings.operations[: ancestor.operations]}),
    )
    grown = range(ancestor.visits, len(snapshot.manifest.visits))
    exchanges = (exchange for exchange in snapshot.exchanges() if exchange.visit not in grown)
    return digest_of(snapshot.manifest.model_copy(update=then), rules, exchanges) == digest
