"""How much a snapshot may hold. It may come from anybody, and these limits bound what it can make a reader do."""

MAX_FILE_BYTES = 256 << 30
MAX_MEMBERS = 200_000
MAX_DIRECTORY_BYTES = 32 << 20
"""The zip's list of its members, which is read whole."""
MAX_JSON_BYTES = 64 << 20
"""The manifest, the list of hashes, or one screen."""
MAX_JSON_DEPTH = 100
MAX_RULES_BYTES = 16 << 20
MAX_RULES, MAX_STARRED_RULES = 50_000, 5_000

MAX_ENTRIES = 5_000_000
MAX_ENTRY_BYTES = 512 << 20
"""One exchange in the index, which holds the request's body."""
MAX_HEAD_BYTES, MAX_HEAD_LINES = 16 << 20, 20_000
"""A WARC record's headers and its HTTP headers together."""
MAX_SOCKET_BYTES = 256 << 20
MAX_UNPACKED_BYTES = 1 << 40
"""All bodies together."""


def most_unzipped(file_size: int) -> int:
    """What the members of a zip of this size may add up to."""
    return (256 << 20) + 50 * file_size


def most_unpacked(file_size: int) -> int:
    """What the bodies in a file of this size may add up to. Deflate cannot shrink anything to under 1/1032."""
    return min(1032 * file_size, MAX_UNPACKED_BYTES)
