"""The code writer: asks a model for a site, runs it, and sends back what went wrong, a bounded number of times.

What its prompts say of actions and checks is taken from those classes' definitions.
"""

import inspect
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel

from weblica.core import actions, checks
from weblica.core.profile import Profile
from weblica.llm import CallFailed, CannotSee, Model, user
from weblica.rollout.proof import proof, walkthrough
from weblica.rollout.proof.proof import Rejection
from weblica.synth import site
from weblica.synth.proof import ProofResult, SiteValidator
from weblica.synth.site import LEAST_TASKS, SiteSpec, TaskDraft, draw_topic
from weblica.synth.site_profile import SiteProfile
from weblica.synth.writers.code import source
from weblica.synth.writers.code.source import START, SiteSource, read_blocks

_OF_NO_USE = (actions.Goto, actions.Stop, actions.Say, checks.RequestCheck, checks.NothingElseCheck)
"""The proof refuses `goto` and `stop` as steps, `say` is for text, and a static site has no server to take a request."""
_FIELDS_OF_NO_USE = ("x", "y", "element", "at")
"""Coordinates and element numbers are brittle, and the proof refuses a check `at` another page."""

REPAIRS = 4
REPLY_TOKENS = 32_000

_FAILURES_PICTURED = 3
_INITIALS = "ABCDEFGHIJKLMNOPRSTUVW"  # left to itself, a model gives every site one of a few names

_Picture = tuple[str, bytes]
"""A caption and a screenshot."""


def prompt(name: str, **values: Any) -> str:
    return _templates().get_template(f"{name}.txt").render(values).strip()


def outline(kind: type[BaseModel]) -> str:
    """One line on an action or a check: its JSON form, and then the docstrings of the class and of its fields."""
    schema = kind.model_json_schema()
    shapes = {name: node for name, node in schema["properties"].items() if name not in _FIELDS_OF_NO_USE}
    tag = next(name for name, node in shapes.items() if "const" in node)
    marks = {name: "" if name in (tag, *schema.get("required", ())) else "?" for name in (tag, *shapes)}
    fields = (f'"{name}"{mark}: {_shape(shapes[name])}' for name, mark in marks.items())
    notes = re.findall(r'^    (\w+):.*\n    """(.*)"""', inspect.getsource(kind), re.MULTILINE)
    notes = [f"`{name}`: {note}" for name, note in notes if name in shapes]
    description = "" if kind in (*actions.SELF_EVIDENT, checks.AnyCheck) else schema["description"]
    said = " ".join([*description.split(), *notes])
    return f"{{{', '.join(fields)}}} {said}".strip()


def _shape(node: dict[str, Any]) -> str:
    if "const" in node or "enum" in node:
        return "|".join(map(json.dumps, node.get("enum") or [node["const"]]))
    if "anyOf" in node:
        return "|".join(_shape(each) for each in node["anyOf"] if each.get("type") != "null")
    if "items" in node:
        return f"[{_shape(node['items'])}]"
    if "oneOf" in node:
        return "check"
    return '{"selector": string}' if node.get("$ref", "").endswith("Target") else str(node.get("type", "any JSON"))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("weblica.synth.writers.code", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "limits": source,
        "site": site,
        "proof": proof,
        "walkthrough": walkthrough,
        "screen": Profile(),
    }
    for name, union in (("actions", actions.Action), ("checks", checks.Check)):
        templates.globals[name] = [outline(kind) for kind in get_args(get_args(union)[0]) if kind not in _OF_NO_USE]
    templates.filters["quoted"] = lambda text, most: json.dumps(text[:most], ensure_ascii=False)
    return templates


async def write_code(model: Model, spec: SiteSpec, validator: SiteValidator, like: SiteProfile | None) -> None:
    """Each prompt has the brief, the site so far and the last proof's result. With no history, it stays bounded."""
    category, style = (", ".join(like.terms[:3]), "Like a recorded site") if like else draw_topic(spec)
    initial = spec.deal(_INITIALS, "initial")
    text = brief = prompt(
        "brief", spec=spec, like=like and like.text(), category=category, style=style, initial=initial
    )
    pictures = [("The real site:", like.screenshot)] if like and like.screenshot else []
    # Seeds are part of the cache's key. A stopped site gets its replies again, and one that was given up gets new ones.
    seeds = spec.rng(f"code {validator.restarts}")
    caller = _Caller(model)
    source = SiteSource()
    result = cut = None
    for _ in range(1 + REPAIRS):
        reply, cut = await caller.ask(text, pictures, seeds.getrandbits(31))
        blocks = read_blocks(reply, is_cut=bool(cut))
        if cut and not blocks and text is not brief:
            raise cut
        before = source.site(category, style), dict(source.tasks)
        refused = source.take(blocks)
        site = source.site(category, style)
        drafts = source.drafts()
        if START in source.files and (site, source.tasks) != before:
            result = await validator.validate(site, [draft for _, draft in drafts if isinstance(draft, Rejection)])
        used = {name for task in (result.tasks if result else ()) for name in task.skills}
        unused = [skill.name for skill in spec.skills if skill.name not in used]
        if result and len(result.tasks) >= LEAST_TASKS and not result.faults and not unused:
            return
        labels = {draft.instruction: f"Task {label}" for label, draft in drafts if isinstance(draft, TaskDraft)}
        report = prompt(
            "repair", source=source, is_cut=cut, refused=refused, result=result, labels=labels, unused=unused
        )
        text = f"{brief}\n\n{report}"
        pictures = _pictures(result, labels) if result else []
    if cut or not result:
        raise cut or CallFailed(
            f"The model wrote no {START} in {1 + REPAIRS} replies. Try a stronger model.", "invalid"
        )


@dataclass
class _Caller:
    """Calls the model, and does without pictures or a token limit from the moment that the server objects to them."""

    model: Model
    sees: bool = True
    most_tokens: int | None = REPLY_TOKENS

    async def ask(self, text: str, pictures: Sequence[_Picture], seed: int) -> tuple[str, CallFailed | None]:
        """The reply, and the failure if it was cut off."""
        shown = [part for picture in pictures for part in picture] if self.sees else []
        try:
            return (await self.model.ask([user(text, *shown)], seed=seed, max_tokens=self.most_tokens)).text, None
        except CallFailed as error:
            if error.reason in ("cut", "empty"):
                return error.text, error if error.reason == "cut" else None
            if error.reason == "too_long" and self.most_tokens:
                self.most_tokens = None
            elif shown and error.reason in ("too_long", "rejected", "server"):
                self.sees = False
            else:
                raise
        except CannotSee:
            if not shown:
                raise
            self.sees = False
        return await self.ask(text, pictures, seed)


def _pictures(proof: ProofResult, labels: dict[str, str]) -> list[_Picture]:
    """The first screen, and a few different ones on which tasks failed."""
    captions = {proof.first_screen: "The first screen:"}
    for rejection in proof.rejections:
        captions.setdefault(rejection.screenshot, f"{labels.get(rejection.instruction)} failed on this screen:")
    return [(caption, screen) for screen, caption in captions.items() if screen][: 1 + _FAILURES_PICTURED]
