"""The model in training, as a policy: renders a view to token ids, samples a reply, and parses it."""

import asyncio
from dataclasses import dataclass, replace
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
    """Turns views into token ids. Sampling, supervised fine-tuning and the critic all get their prompts here."""

    def __init__(self, encoder: Encoder, settings: AgentSettings) -> None:
        self.encoder = encoder
        self.settings = settings
        self.free_form = Prompting(settings.dialect, settings.text, settings.window, settings.memory)
        self.constrained = ConstrainedPrompting(settings.text, settings.window)

    def is_constrained(self, view: View) -> bool:
        """Whether the reply is chosen among options. A text environment that lists no replies has none."""
        return self.settings.choose and (not view.observation.is_text or bool(view.observation.choices))

    def prompt(self, view: View) -> Prompt:
        """The prompt for a view. To fit the context, older steps are dropped whole, each with its screenshot."""
        prompting: ConstrainedPrompting | Prompting | None = (
            self.constrained if self.is_constrained(view) else self.free_form
        )
        while prompting:
            prompt = self.encoder.encode_prompt(prompting.conversation(view))
            if len(prompt.ids) + self.settings.max_tokens <= self.settings.context:
                return prompt
            prompting = prompting.shorter(view)
        raise CallFailed(f"A prompt of {len(prompt.ids)} tokens leaves no room. Raise agent.context.", "too_long")

    def options(self, view: View) -> dict[Ids, Decision]:
        """The decisions to choose among, by the token ids of their replies. There are none for a free-form reply."""
        if not self.is_constrained(view):
            return {}
        replies = self.constrained.replies(view)
        encoded = zip(self.encoder.encode_replies(list(replies)), replies.values(), strict=True)
        return {ids: decision for ids, decision in encoded if len(ids) <= self.settings.max_tokens}

    def as_sample(self, view: View, decision: Decision) -> Sample | None:
        """The sample in which the model makes a demonstrated decision, or None if it could not have made it."""
        if not (options := self.options(view)):
            [reply] = self.encoder.encode_replies([decision.reply])
            return Sample(self.prompt(view), reply) if len(reply) <= self.settings.max_tokens else None
        chosen = next((ids for ids, option in options.items() if option.reply == decision.reply), None)
        return constrained_sample(self.prompt(view), tuple(options), chosen) if chosen else None


@dataclass(eq=False)
class SampledAgent(Policy):
    """A policy that acts through a sampler, which it opens when entered. Each decision's `state` is its sample."""

    name: str
    renderer: Renderer
    sampler: Sampler
    temperature: float
    at_once: int

    def __post_init__(self) -> None:
        self.marks = self.renderer.settings.choose or self.renderer.settings.text

    @property
    def settings(self) -> dict[str, Any]:
        agent = self.renderer.settings
        in_use = agent.model_dump(include={"choose", "text", "window"} if agent.choose else None, exclude={"context"})
        return {"name": self.name, **in_use, "temperature": self.temperature}

    async def __aenter__(self) -> Self:
        await self.sampler.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.sampler.__aexit__()

    async def act(self, view: View) -> Decision:
        renderer = self.renderer
        prompt, options = await asyncio.to_thread(lambda: (renderer.prompt(view), renderer.options(view)))
        seed = view.chance.getrandbits(31)
        request = SampleRequest(prompt, seed, self.temperature, renderer.settings.max_tokens, tuple(options))
        try:
            sample = await self.sampler.sample(request)
        except BadSample as error:
            raise CallFailed(str(error)) from None
        if options:
            decision = options[sample.reply]
        else:
            decision = renderer.free_form.decision(renderer.encoder.decode(sample.reply), view)
        return replace(decision, tokens_in=len(prompt.ids), tokens_out=len(sample.reply), state=sample)
