"""A site as the model has written it so far, and the blocks of a reply that add to it or change it.

Code stands in a block as it is, since escaping it as JSON is where models slip. The site lives in memory, so a file's
name is never a path on this machine.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from pydantic import ValidationError

from weblica.core.errors import first_problem
from weblica.rollout.proof.proof import Rejection
from weblica.synth.pack import is_file_name
from weblica.synth.site import Site, TaskDraft

START = "index.html"
MOST_FILES = 40
MOST_BYTES = 200_000
MOST_TASKS = 30
MOST_TASK_BYTES = 6000
LONGEST_NAME = 60

_MARKER = re.compile(
    r"^[ \t#*`]*={3,}[ \t]*(NAME|FILE|EDIT|WITH|DELETE|TASK|END)\b[: \t]?([^=\n]*)(?:=+[ \t*`]*)?$",
    re.IGNORECASE | re.MULTILINE,
)
_FENCED = re.compile(r"\s*```[^\n]*\n(.*?)^```.*", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Block:
    """One marked part of a reply, such as `=== FILE app.js ===` with the code that follows."""

    kind: str
    name: str
    body: str = ""
    replacement: str | None = None
    """What an EDIT puts in the place of its body."""


def read_blocks(reply: str, *, is_cut: bool = False) -> list[Block]:
    """The reply's blocks. Any marker closes a block, as END does. The block that a cut reply ends in is left out."""
    _, *parts = _MARKER.split(reply.removeprefix("\ufeff").replace("\r\n", "\n"))
    blocks: list[Block] = []
    kind = "END"
    for word, name, rest in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        previous, kind = kind, word.upper()
        if (previous, kind) == ("EDIT", "WITH"):
            blocks[-1] = Block("EDIT", blocks[-1].name, blocks[-1].body, _body(rest))
        elif kind not in ("WITH", "END"):
            blocks.append(Block(kind, name.strip(" \t`'\""), "" if kind in ("NAME", "DELETE") else _body(rest)))
    return blocks[:-1] if is_cut and kind != "END" else blocks


def _body(text: str) -> str:
    fenced = _FENCED.fullmatch(text)
    return (fenced[1] if fenced else text).strip("\n")


class _Refused(Exception):
    """Why a block was not taken, worded for the model."""


@dataclass
class SiteSource:
    """A site's name, files and tasks as text, which each reply's blocks add to or change."""

    name: str = ""
    files: dict[str, str] = field(default_factory=dict)
    tasks: dict[str, str] = field(default_factory=dict)
    """Each task's JSON as the model wrote it, by its label."""

    def take(self, blocks: Iterable[Block]) -> list[str]:
        """Applies the blocks, and returns why any was refused. One bad block does not lose the others."""
        refused = []
        for block in blocks:
            try:
                self._take(block)
            except _Refused as error:
                refused.append(f"{block.kind} {block.name:.100}: {error}")
        return refused

    def site(self, category: str, style: str) -> Site:
        files = {name: text.encode() for name, text in self.files.items()}
        drafts = [draft for _, draft in self.drafts() if isinstance(draft, TaskDraft)]
        return Site(self.name or "Untitled", category, style, files, drafts)

    def drafts(self) -> list[tuple[str, TaskDraft | Rejection]]:
        return [(label, _draft(label, text)) for label, text in self.tasks.items()]

    def _take(self, block: Block) -> None:
        name = block.name.removeprefix("./").removeprefix("/")
        match block.kind:
            case "NAME":
                self.name = " ".join(block.name.split())[:LONGEST_NAME]
            case "FILE":
                self._put_file(name, block.body)
            case "EDIT":
                self._put_file(name, self._edited(name, block))
            case "TASK":
                self._put_task(block.name[:LONGEST_NAME] or str(len(self.tasks) + 1), block.body)
            case "DELETE":
                task = re.fullmatch(r"task\s+(.+)", name, re.IGNORECASE)
                deleted = self.tasks.pop(task[1], None) if task else self.files.pop(name, None)
                if deleted is None:
                    raise _Refused("there is no such file or task")

    def _put_file(self, name: str, text: str) -> None:
        files = self.files | {name: text}
        if not is_file_name(name):
            raise _Refused("that is not a path inside the site, such as css/site.css")
        if len(files) > MOST_FILES or sum(len(each.encode()) for each in files.values()) > MOST_BYTES:
            raise _Refused(f"a site has at most {MOST_FILES} files and {MOST_BYTES:,} bytes")
        self.files = files

    def _edited(self, name: str, block: Block) -> str:
        old = block.body.strip()
        if name not in self.files:
            raise _Refused("there is no such file")
        if block.replacement is None or not old:
            raise _Refused("it needs the old text, a WITH line and the new text")
        if (times := self.files[name].count(old)) != 1:
            raise _Refused(f"the old text must be in the file exactly once, and is there {times} times")
        return self.files[name].replace(old, block.replacement.strip())

    def _put_task(self, label: str, text: str) -> None:
        if len({*self.tasks, label}) > MOST_TASKS or len(text.encode()) > MOST_TASK_BYTES:
            raise _Refused(f"a site has at most {MOST_TASKS} tasks, each of at most {MOST_TASK_BYTES:,} bytes")
        self.tasks[label] = text


def _draft(label: str, text: str) -> TaskDraft | Rejection:
    try:
        content, _ = json.JSONDecoder(strict=False).raw_decode(text, max(text.find("{"), 0))
        return TaskDraft.model_validate_json(json.dumps(content))
    except ValidationError as error:
        return Rejection("malformed", first_problem(error), f"Task {label}")
    except (ValueError, RecursionError) as error:
        return Rejection("malformed", f"it is not JSON ({error})", f"Task {label}")
