"""Reads the blocks of a reply. Code stands in them as it is, since escaping it as JSON is where models slip."""

import re
from dataclasses import dataclass

_MARKER = re.compile(
    r"^[ \t#*`]*={3,}[ \t]*(NAME|FILE|EDIT|WITH|DELETE|TASK|END)\b[: \t]?([^=\n]*)(?:=+[ \t*`]*)?$",
    re.IGNORECASE | re.MULTILINE,
)
_FENCED = re.compile(r"\s*```[^\n]*\n(.*?)^```.*", re.DOTALL | re.MULTILINE)
_BODILESS = ("NAME", "DELETE")


@dataclass(frozen=True)
class Block:
    kind: str
    name: str
    body: str = ""
    replacement: str | None = None
    """What an EDIT puts in the place of its body."""


def read_blocks(reply: str, *, is_cut: bool = False) -> list[Block]:
    """The next marker closes a block as well as END does. The block that a cut reply ends in is left out."""
    _, *parts = _MARKER.split(reply.removeprefix("\ufeff").replace("\r\n", "\n"))
    blocks: list[Block] = []
    kind = "END"
    for word, name, rest in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        before, kind = kind, word.upper()
        if kind == "WITH" and before == "EDIT":
            blocks[-1] = Block("EDIT", blocks[-1].name, blocks[-1].body, _body(rest))
        elif kind not in ("WITH", "END"):
            blocks.append(Block(kind, name.strip(" \t`'\""), "" if kind in _BODILESS else _body(rest)))
    return blocks[:-1] if is_cut and kind != "END" else blocks


def _body(text: str) -> str:
    fenced = _FENCED.fullmatch(text)
    return (fenced[1] if fenced else text).strip("\n")
