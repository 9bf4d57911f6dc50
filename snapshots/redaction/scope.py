"""Decides where each secret is replaced: wherever it stands, or only in its own field."""

import base64
from collections.abc import Mapping

from weblica.http.secret_fields import password_hashes
from weblica.http.spellings import to_bytes
from weblica.snapshots.redaction.rewrite import Rewriter
from weblica.snapshots.redaction.search import Secrets
from weblica.snapshots.redaction.secrecy import SHORTEST_TOKEN, is_word


def hash_stand_ins(passwords: Mapping[str, str]) -> dict[str, str]:
    """Some pages send a hash of the password."""
    return {
        old: new
        for password, stand_in in passwords.items()
        for old, new in zip(password_hashes(password), password_hashes(stand_in), strict=True)
    }


def rewriter_for(found: Secrets, stand_ins: Mapping[str, str]) -> Rewriter:
    """A secret that a site could also use as a word is replaced only where it has its name beside it."""
    everywhere: dict[str, str] = {}
    by_name: dict[tuple[str, str], str] = {}
    for secret, stand_in in stand_ins.items():
        if secret == stand_in:
            continue
        if _is_distinct(found, secret):
            everywhere[secret] = stand_in
        else:
            names = found.passwords.get(secret, set()) | found.tokens.get(secret, set())
            by_name |= {(name, secret): stand_in for name in names if name}
    rewriter = Rewriter(everywhere, by_name)
    rewriter.respell(_phrases(found, stand_ins, everywhere))
    return rewriter


def _is_distinct(found: Secrets, secret: str) -> bool:
    if secret in found.keys:
        return found.keys[secret]
    return not is_word(secret) and (secret in found.passwords or len(secret) >= SHORTEST_TOKEN)


def _phrases(found: Secrets, stand_ins: Mapping[str, str], everywhere: Mapping[str, str]) -> dict[str, str]:
    """The texts in which even a word is surely the secret."""
    phrases = {}
    for scheme, credential in found.schemes:
        if credential in stand_ins and credential not in everywhere:
            phrases[f"{scheme} {credential}"] = f"{scheme} {stand_ins[credential]}"
    for key in found.keys.keys() & stand_ins.keys() - everywhere.keys():
        for name in found.tokens[key]:
            phrases[f"{name}: {key}"] = f"{name}: {stand_ins[key]}"
    for user, password in found.logins:
        old, new = f"{user}:{password}", f"{everywhere.get(user, user)}:{stand_ins[password]}"
        phrases[f"//{old}@"] = f"//{new}@"
        phrases[base64.b64encode(to_bytes(old)).decode()] = base64.b64encode(to_bytes(new)).decode()
    for (user, spelled), password in found.spelled_logins.items():
        phrases[f"{user}:{spelled}@"] = f"{everywhere.get(user, user)}:{stand_ins[password]}@"
    return phrases
