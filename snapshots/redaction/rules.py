"""The rules that a redacted snapshot needs: any password signs in, and so does a token that the site never gave out."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from pydantic import ValidationError

from weblica.core.exchange import Request
from weblica.http.fields import request_fields
from weblica.http.rules import Rule, Rules, Treatment, endpoint
from weblica.http.secret_fields import PASSWORD_WHY, TOKEN_WHY
from weblica.http.spellings import to_text
from weblica.snapshots.redaction.search import Secrets, from_base64, own_name
from weblica.snapshots.redaction.secrecy import names_token


def secret_rules(
    requests: Iterable[Request], rules: Rules, found: Secrets, passwords: Collection[str], unserved: Collection[str]
) -> list[Rule]:
    """The rules for the fields that carry a password, or a token that the snapshot never serves.

    A field gets one only if the secret is its whole value, and if its name or all its values say that it is for that.
    """
    if not passwords and not unserved:
        return []
    named: dict[tuple[str, str], tuple[Treatment, str]] = {}
    unnamed: dict[tuple[str, str], tuple[Treatment, str]] = {}
    mixed = set()
    for request in requests:
        place = rule_endpoint(request, rules)
        held = found.password_fields(request) if passwords else {}
        fixed: set[tuple[str, str]] = set()
        for field, value in request_fields(request):
            key = (place, field)
            credential = names_token(own_name(field))
            if _is_password(value, passwords):
                if credential or found.is_password_field(request, field):
                    named[key] = "any", PASSWORD_WHY
                elif field in held or (value not in found.passwords and not field.startswith("path.")):
                    unnamed[key] = "any", PASSWORD_WHY
                else:
                    mixed.add(key)
            elif value.removeprefix("Bearer ").rpartition(".")[2] in unserved or value in unserved:
                fixed = fixed or set(rules.signature(request).fixed)
                if (field, value) in fixed and not field.startswith("path."):
                    if credential:
                        named[key] = "any", TOKEN_WHY
                    else:
                        unnamed[key] = "random", TOKEN_WHY
            elif value:
                mixed.add(key)
    chosen = {key: verdict for key, verdict in unnamed.items() if key not in mixed} | named
    return [rule for key, verdict in chosen.items() for rule in field_rule(*key, *verdict)]


def field_rule(place: str, field: str, treat: Treatment, why: str) -> list[Rule]:
    """The rule as a list of one, or an empty list for an endpoint that a rule cannot name."""
    with suppress(ValidationError):
        return [Rule(endpoint=place, field=field, treat=treat, why=why)]
    return []


def rule_endpoint(request: Request, rules: Rules) -> str:
    """The request's endpoint, with a star where its path is known to vary."""
    starred = (rule.endpoint for rule in rules.covering(request) if (rule.field or "").startswith("path."))
    return next(starred, endpoint(request))


def _is_password(value: str, passwords: Collection[str]) -> bool:
    if value in passwords:
        return True
    plain = to_text(from_base64(value.removeprefix("Basic "))) if 4 <= len(value) <= 512 else ""
    return plain in passwords or plain.partition(":")[2] in passwords
