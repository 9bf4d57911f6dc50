"""A model as a policy, through a sampler. Each decision's `state` is the sample that it came from."""

import asyncio
from dataclasses import replace
from typing import Any, Self

from weblica.agent.constrained.prompt import ConstrainedPrompting
from weblica.agent.policy import Decision, Policy, View
from weblica.agent.prompt import Prompting
from weblica.llm import CallFailed
from weblica.train.config import AgentSettings
from weblica.train.models.chat_template import Encoder
from weblica.train.models.network import BadSample
from weblica.train.samples import Ids, Prompt, Sample, Sampler, SampleRequest, constrained_sample


class Renderer:
    """Between views and tokens. Whatever is sampled, imitated or valued gets its prompt here."""

    def __init__(self, encoder: Encoder, settings: AgentSettings) -> None:
        self.encoder, self.settings = encoder, settings
        self.writing = Prompting(settings.dialect, settings.text, settings.window, settings.memory)
        self.choosing = ConstrainedPrompting(settings.text, settings.window)

    def is_constrained(self, view: View) -> bool:
        """A text environment that lists no replies leaves nothing to choose among."""
        return self.settings.choose and (not view.observation.is_text or bool(view.observation.choices))

    def prompt(self, view: View) -> Prompt:
        """To fit the context, whole steps go, each with its picture."""
        way: ConstrainedPrompting | Prompting | None = self.choosing if self.is_constrained(view) else self.writing
        while way:
            prompt = self.encoder.encode_prompt(way.conversation(view))
            if len(prompt.ids) + self.settings.max_tokens <= self.settings.context:
                return prompt
            way = way.shorter(view)
        raise CallFailed(f"A prompt of {len(prompt.ids)} tokens leaves no room. Raise agent.context.", "too_long")

    def options(self, view: View) -> dict[Ids, Decision]:
        if not self.is_constrained(view):
            return {}
        replies = self.choosing.replies(view)
        spelled = zip(self.encoder.encode_replies(list(replies)), replies.values(), strict=True)
        return {ids: decision for ids, decision in spelled if len(ids) <= self.settings.max_tokens}

    def as_sample(self, view: View, decision: Decision) -> Sample | None:
        """A decision as if the model had made it. None if it could not have."""
        if not (options := self.options(view)):
            [reply] = self.encoder.encode_replies([decision.reply])
            return Sample(self.prompt(view), reply) if len(reply) <= self.settings.max_tokens else None
        found = next((ids for ids, option in options.items() if option.reply == decision.reply), None)
        return constrained_sample(self.prompt(view), tuple(options), found) if found else None


class SampledAgent(Policy):
    """Entering it enters the sampler."""

    def __init__(self, name: str, renderer: Renderer, sampler: Sampler, temperature: float, at_once: int) -> None:
        self._name, self._renderer, self._sampler, self._temperature = name, renderer, sampler, temperature
        self.marks, self.at_once = renderer.settings.choose or renderer.settings.text, at_once

    @property
    def settings(self) -> dict[str, Any]:
        own = self._renderer.settings
        said = own.model_dump(include={"choose", "text", "window"} if own.choose else None, exclude={"context"})
        return {"name": self._name, **said, "temperature": self._temperature}

    async def __aenter__(self) -> Self:
        await self._sampler.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._sampler.__aexit__()

    async def act(self, view: View) -> Decision:
        renderer, seed = self._renderer, view.chance.getrandbits(31)
        prompt, options = await asyncio.to_thread(lambda: (renderer.prompt(view), renderer.options(view)))
        request = SampleRequest(prompt, seed, self._temperature, renderer.settings.max_tokens, tuple(options))
        try:
            sample = await self._sampler.sample(request)
        except BadSample as error:
            raise CallFailed(str(error)) from None
        decision = (
            options[sample.reply] if options else renderer.writing.decision(renderer.encoder.decode(sample.reply), view)
        )
        return replace(decision, tokens_in=len(prompt.ids), tokens_out=len(sample.reply), state=sample)
