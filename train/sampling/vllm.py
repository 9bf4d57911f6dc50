"""The sampler for `sampler.url`: a vLLM server, into which each new adapter is loaded."""

import asyncio
import secrets
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from weblica.core.errors import WeblicaError
from weblica.llm import CallFailed, ModelUnusable
from weblica.train.config import SamplerSettings
from weblica.train.models.chat_template import Encoder
from weblica.train.models.network import BadSample, Network
from weblica.train.samples import Ids, Sample, Sampler, SampleRequest, allowed_tokens, constrained_sample
from weblica.train.sampling.vllm_server import MAX_LISTED_TOKENS, VllmServer
from weblica.train.threads import on_learner_thread

_BAN = -100.0


@dataclass
class _Adapter:
    folder: Path
    version: int
    replies: int = 0
    """Under way."""


class VllmSampler(Sampler):
    """`folder` is its own, and the server must see it at the same path. Entering loads the network's adapter.

    vLLM keys its prefix cache by an adapter's name and path. Neither is used twice, so no cache outlives an update.
    """

    def __init__(self, network: Network, encoder: Encoder, settings: SamplerSettings, folder: Path) -> None:
        self._network, self._eos_token_ids, self._settings, self._folder = (
            network,
            encoder.eos_token_ids,
            settings,
            folder.absolute(),
        )
        self._server = VllmServer(settings.url, encoder.vision, settings.batch)
        self._adapters: list[_Adapter] = []

    async def _open(self) -> None:
        await self.update_weights(self._network, 0)

    async def _close(self) -> None:
        try:
            await self._retire(self._adapters[:])
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)
            await self._server.close()

    async def sample(self, request: SampleRequest) -> Sample:
        self._network.tokens_and_positions(request.prompt)  # one that the learner could not read fails here
        adapter = self._adapters[-1]
        adapter.replies += 1
        try:
            drawn = await (self._choose if request.options else self._write)(adapter.folder.name, request)
        finally:
            adapter.replies -= 1
        return replace(drawn, version=adapter.version)

    async def update_weights(self, network: Network, version: int) -> None:
        """Nothing pauses: replies that are under way end with the adapter that they began with."""
        folder = self._folder / f"weblica-{version}-{secrets.token_hex(8)}"
        await on_learner_thread(lambda: network.save(folder), beside_rollouts=True)
        try:
            await self._server.load(folder)
        except (CallFailed, ModelUnusable) as error:
            raise WeblicaError(
                f"The adapter was not loaded. vLLM needs --enable-lora, a --max-lora-rank of at least "
                f"learner.lora_rank, and to see {self._folder} at that path. {error}"
            ) from None
        self._adapters.append(_Adapter(folder, version))
        await self._retire([old for old in self._adapters[:-1] if not old.replies])

    async def _write(self, model: str, request: SampleRequest) -> Sample:
        reply, logprobs = await self._server.generate(
            model,
            request.prompt,
            max_tokens=request.max_tokens,
            seed=request.seed,
            temperature=request.temperature,
            top_k=self._settings.top_k,
            top_p=self._settings.top_p,
            stop_token_ids=self._eos_token_ids,
            logit_bias=dict.fromkeys(map(str, self._network.banned_ids), _BAN),
        )
        if not set(reply).isdisjoint(self._network.banned_ids):
            raise BadSample(f"{self._server.shown} wrote a banned token. Use vLLM 0.35.")
        return Sample(request.prompt, reply, logprobs)

    async def _choose(self, model: str, request: SampleRequest) -> Sample:
        """One call for each place at which the options part. The prefix cache makes all but the first cheap."""
        reply: Ids = ()
        logprobs: tuple[float, ...] = ()
        while allowed := allowed_tokens(request.options, reply):
            token, logprob = await self._pick(model, request, reply, allowed) if allowed[1:] else (allowed, (0.0,))
            reply, logprobs = reply + token, logprobs + logprob
        return replace(constrained_sample(request.prompt, request.options, reply), logprobs=logprobs)

    async def _pick(
        self, model: str, request: SampleRequest, begun: Ids, allowed: Ids
    ) -> tuple[Ids, tuple[float, ...]]:
        if len(allowed) > MAX_LISTED_TOKENS:
            raise BadSample(f"vLLM chooses among at most {MAX_LISTED_TOKENS:,} tokens. Set agent.choose to false.")
        token, logprob = await self._server.generate(
            model,
            replace(request.prompt, ids=request.prompt.ids + begun),
            max_tokens=1,
            seed=request.seed + (len(begun) << 32),
            temperature=request.temperature,
            allowed_token_ids=allowed,
        )
        if len(token) != 1 or token[0] not in allowed:
            raise BadSample(f"{self._server.shown} chose a token that was not allowed. Use vLLM 0.35.")
        return token, logprob

    async def _retire(self, adapters: list[_Adapter]) -> None:
        await asyncio.gather(*(self._server.unload(adapter.folder) for adapter in adapters))
        for adapter in adapters:
            self._adapters.remove(adapter)
            shutil.rmtree(adapter.folder, ignore_errors=True)
