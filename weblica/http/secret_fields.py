"""How rules mark the fields in which redaction replaced a secret with a stand-in."""

import hashlib

from weblica.http.spellings import to_bytes

# A stored rule is known for one of these by its `why`, so the two texts are part of the format.
PASSWORD_WHY = "It held a password, which is not stored, so any will do."
TOKEN_WHY = "It held a token that the site did not give out, and that is not stored."

_HASHES = ("md5", "sha1", "sha256", "sha512")


def password_hashes(password: str) -> list[str]:
    """The hashes that some pages send in place of the password."""
    return [hashlib.new(kind, to_bytes(password)).hexdigest() for kind in _HASHES]
