"""A model as a policy: renders a view to token ids, samples a reply, and parses it. `local_policy` loads one."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from weblica.agent.constrained import ConstrainedPrompting
from weblica.agent.policy import Decision, Policy, View
from weblica.agent.prompt import Prompting
from weblica.core.errors import InputError
from weblica.llm import CallFailed
from weblica.train.checkpoints import CARD, CheckpointCard, read_card
from weblica.train.config import AgentSettings, Settings, read_preset, validate_settings
from weblica.train.folder import TrainingFolder
from weblica.train.models.chat_template import Encoder
from weblica.train.models.load import (
    ModelSpec,
    batch_that_fits,
    find_device,
    find_model,
    load_encoder,
    load_network,
    num_parameters,
    require_fit,
)
from weblica.train.models.network import BadSample
from weblica.train.samples import Ids, Prompt, Sample, Sampler, SampleRequest, constrained_sample
from weblica.train.sampling.local import LocalSampler

SMALL = 10**9
"""A model with fewer parameters cannot write an action, and chooses one instead."""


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


def local_policy(model: str, temperature: float | None, prompting: dict[str, Any]) -> SampledAgent:
    """Loads a hub id, a folder, a checkpoint or a run's latest checkpoint. `prompting` holds `[agent]` settings."""
    folder = Path(model)
    if (run := TrainingFolder(model)).is_begun:
        if not (saved := run.checkpoints()):
            raise InputError(f"{model} has no checkpoint yet. Go on with `weblica train -o {model}`.")
        folder = saved[max(saved)]
    card = read_card(folder) if (folder / CARD).is_file() else None
    base = find_model(card.model if card else model)
    device = find_device("")
    settings = batch_that_fits(base, _inference_settings(base, card, prompting), device)
    require_fit(base, settings, None, device)
    encoder = load_encoder(base)
    if card and (folder / "adapter_config.json").is_file():
        network = load_network(base, encoder, device, folder)
    else:
        network = load_network(find_model(str(folder)) if card else base, encoder, device, None)
    sampler = LocalSampler(
        network, encoder.eos_token_ids, settings.sampler, settings.agent.context, settings.learner.compile
    )
    if temperature is None:
        temperature = card.temperature if card else settings.evaluation.temperature
    name = str(folder.absolute()) if card else model
    return SampledAgent(name, Renderer(encoder, settings.agent), sampler, temperature, settings.sampler.batch)


def _inference_settings(spec: ModelSpec, card: CheckpointCard | None, prompting: dict[str, Any]) -> Settings:
    """The preset's settings for a model of this size, overridden by the checkpoint's and then by the caller's."""
    preset = read_preset("cpu" if num_parameters(spec) < SMALL else "weblica")
    flat = {name: value for name, value in preset.items() if name.startswith(("agent.", "sampler."))}
    if card:
        flat |= {f"agent.{name}": value for name, value in card.agent}
    if max_tokens := prompting.get("max_tokens"):  # the prompt keeps its room
        flat["agent.context"] += max(max_tokens - flat["agent.max_tokens"], 0)
    flat |= {f"agent.{name}": value for name, value in prompting.items()}
    if not spec.has_vision:
        flat["agent.text"] = True
    return validate_settings(flat | {"model": spec.name})
