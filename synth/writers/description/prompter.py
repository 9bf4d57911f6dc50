"""Asks a model for the parts of one site's description."""

import json
from collections.abc import Callable
from typing import TypeVar

from weblica.core.prompts import filled
from weblica.llm import CallFailed, Model
from weblica.synth.kit.normalize import UnusableDescription
from weblica.synth.site import SiteSpec, T
from weblica.synth.site_profile import SiteProfile
from weblica.synth.writers.description.replies import Reply
from weblica.tasks.answers import words

R = TypeVar("R", bound=Reply)

ROUNDS = 3
"""A weak model that is asked for a repair tends to repeat itself, so after one repair it starts afresh."""


class DescriptionPrompter:
    def __init__(self, model: Model, spec: SiteSpec, like: SiteProfile | None, restarts: int = 0) -> None:
        self.model, self.spec, self.like = model, spec, like
        # The calls' seeds are part of the cache's key, so a site that was given up gets new replies.
        self.rng = spec.rng("interview" + " again" * restarts)
        self.known: dict[str, object] = {}
        """What every later prompt may use."""

    async def ask(self, prompt: str, schema: type[R], use: Callable[[R], T], **values: object) -> T:
        """`use` makes something of a reply, or raises Untidy, which the model gets to see."""

        def check(reply: R) -> None:
            use(reply)

        text, rounds = filled(__package__, f"prompts/{prompt}.txt", **self.known, **values).strip(), 0
        while True:
            seed, rounds = self.rng.getrandbits(31), rounds + 1
            try:
                return use(await self.model.ask_for(schema, text, repairs=1, check=check, temperature=1, seed=seed))
            except CallFailed as error:
                if error.reason != "invalid" or rounds == ROUNDS:
                    raise

    def refuse_names(self, *names: str) -> None:
        if not all(map(words, names)):
            raise UnusableDescription("A name or a label is empty. Each must have a word.")
        if any(map(self.is_borrowed, names)):
            raise UnusableDescription("It uses a name from the real site. Invent another.")

    def is_borrowed(self, name: str) -> bool:
        return bool(self.like and (self.like.is_named_in(name) or name in self.like.items))


def taken(what: str, names: list[str]) -> str:
    return f"\nThese {what} are taken: {json.dumps(names, ensure_ascii=False)}" if names else ""
