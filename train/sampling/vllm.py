"""The sampler for `sampler.url`: a vLLM server, into which each new adapter is loaded."""

import asyncio
import io
import os
import secrets
import shlex
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

import PIL.Image
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from weblica.agent.prompt import Said
from weblica.core.errors import InputError, WeblicaError
from weblica.llm import CallFailed, ModelUnusable, image_url
from weblica.llm.budget import Budget
from weblica.llm.config import MODEL_KEY
from weblica.llm.connection import Connection
from weblica.llm.endpoint import Endpoint
from weblica.llm.statuses import RequestRejected
from weblica.train.config import SamplerSettings, Settings
from weblica.train.models.chat_template import Encoder
from weblica.train.models.load import ModelSpec
from weblica.train.models.network import BadSample, Network
from weblica.train.models.vision import SmolVision, VisionAdapter
from weblica.train.samples import Ids, Prompt, Sample, Sampler, SampleRequest, allowed_tokens, constrained_sample
from weblica.train.threads import on_learner_thread

MAX_LISTED_TOKENS = 1024
"""Tokens that one request may ban or allow. With more, vLLM fails inside its engine."""

_SECONDS, _RETRIES = 600, 5
_UNLOADING_SECONDS = 5


class _Token(BaseModel):
    token_id: int
    logprob: FiniteFloat


class _Logprobs(BaseModel):
    content: list[_Token]


class _Choice(BaseModel):
    finish_reason: str | None
    logprobs: _Logprobs


class _Generated(BaseModel):
    prompt_token_ids: Ids
    choices: list[_Choice] = Field(min_length=1)


class ServedModel(BaseModel):
    id: str
    root: str | None = None
    parent: str | None = None
    """An adapter's model."""
    max_model_len: int | None = None


class _Listing(BaseModel):
    data: list[ServedModel]


class _Connection(Connection):
    def read(self, text: str) -> dict[str, Any]:
        return {} if text.startswith("Success: LoRA adapter") else super().read(text)


class VllmServer:
    """Calls raise `ModelUnusable` when the run should stop, and `CallFailed` when only that call is lost."""

    def __init__(self, url: str, vision: VisionAdapter | None, at_once: int) -> None:
        self._endpoint, self._vision = Endpoint(url, os.environ.get(MODEL_KEY, ""), MODEL_KEY), vision
        self._endpoint.url = self._endpoint.url.removesuffix("/v1")
        self.shown = f"The vLLM server at {self._endpoint.shown}"
        self._replies, self._control = self._connect(at_once), self._connect()  # so that no adapter waits for a reply

    async def close(self) -> None:
        await self._replies.close()
        await self._control.close()

    async def models(self) -> list[ServedModel]:
        try:
            listing = _Listing.model_validate((await self._control.request("/v1/models")).data)
        except ValidationError:
            raise ModelUnusable(f"{self.shown} does not list its models. Check sampler.url.") from None
        return [model for model in listing.data if not model.parent]

    async def generate(self, model: str, prompt: Prompt, **sampling: Any) -> tuple[Ids, tuple[float, ...]]:
        """Tokens, and their log-probabilities. Keywords are vLLM's `SamplingParams`."""
        body = {
            "model": model,
            "token_ids": self._unexpanded(prompt),
            "content_parts": [{"type": "image_url", "url": image_url(one.png)} for one in prompt.images],
            "sampling_params": sampling | {"logprobs": 0, "detokenize": False},
            "return_token_ids": True,
        }
        try:
            found = _Generated.model_validate((await self._replies.request("/inference/v1/generate", body)).data)
        except ValidationError:
            raise CallFailed(f"{self.shown} gave no token ids with log-probabilities. Use vLLM 0.35.") from None
        if found.prompt_token_ids != prompt.ids:
            raise ModelUnusable(
                f"{self.shown} reads other tokens than the learner: {len(found.prompt_token_ids):,} for a prompt of "
                f"{len(prompt.ids):,}. Leave its image sizes as the model has them."
            )
        ending, tokens = found.choices[0].finish_reason, found.choices[0].logprobs.content
        if ending not in ("stop", "length") or not tokens:
            raise CallFailed(f"{self.shown} broke a reply off ({ending!r:.20}). Check its log.", "cut")
        return tuple(token.token_id for token in tokens), tuple(token.logprob for token in tokens)

    async def require_loading(self) -> None:
        """A server that has the route objects to an adapter without a name. Any other does not find it."""
        with suppress(RequestRejected):
            await self._control.request("/v1/load_lora_adapter", {"lora_name": "", "lora_path": ""})

    async def load(self, adapter: Path) -> None:
        """It goes by its folder's name. In place, since a retry may find that the first attempt did arrive."""
        body = {"lora_name": adapter.name, "lora_path": str(adapter), "load_inplace": True}
        await self._control.request("/v1/load_lora_adapter", body)

    async def unload(self, adapter: Path) -> None:
        """One short try, whose failure harms nothing: vLLM evicts an adapter that is not used."""
        once = self._connect(seconds=_UNLOADING_SECONDS, retries=0)
        try:
            with suppress(CallFailed, ModelUnusable):
                await once.request("/v1/unload_lora_adapter", {"lora_name": adapter.name})
        finally:
            await once.close()

    def _connect(self, at_once: int = 1, seconds: float = _SECONDS, retries: int = _RETRIES) -> Connection:
        return _Connection(self._endpoint, Budget(None, None, None), at_once, seconds, retries)

    def _unexpanded(self, prompt: Prompt) -> list[int]:
        """With one placeholder for each picture, as the chat template wrote it. The server expands it again."""
        ids, place = list(prompt.ids), 0
        for image in prompt.images:
            assert self._vision
            spelled, token = self._vision.placeholder_ids(image), self._vision.image_token_id
            place = ids.index(token, place) - spelled.index(token)
            ids[place : place + len(spelled)] = [token]
            place += 1
        return ids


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


_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_COLDEST, _HOTTEST = 0.01, 2
_SCREEN = (1280, 720)


async def require_vllm(spec: ModelSpec, encoder: Encoder, settings: Settings) -> None:
    if problem := _unservable(settings, len(encoder.banned_ids(spec.config.get_text_config().vocab_size))):
        raise InputError(f"{problem}, or leave sampler.url empty to sample in this process.")
    server = VllmServer(settings.sampler.url, encoder.vision, 1)
    try:
        await _try_out(server, encoder, settings)
    except (CallFailed, ModelUnusable) as error:
        raise WeblicaError(f"{error}\nThis run needs: {serve_command(settings, encoder)}") from None
    finally:
        await server.close()


def serve_command(settings: Settings, encoder: Encoder) -> str:
    rank = next(rank for rank in _RANKS if rank >= settings.learner.lora_rank)
    whole_pictures = """ --mm-processor-kwargs '{"do_image_splitting": false}'"""
    return (
        f"VLLM_ALLOW_RUNTIME_LORA_UPDATING=1 vllm serve {shlex.quote(settings.model)} --enable-scale-out "
        f"--logprobs-mode processed_logprobs --enable-lora --max-loras 2 --max-lora-rank {rank} "
        f"--max-model-len {settings.agent.context}{whole_pictures * isinstance(encoder.vision, SmolVision)}"
    )


def _unservable(settings: Settings, banned_ids: int) -> str | None:
    sampler = settings.sampler
    if not 0 < settings.learner.lora_rank <= _RANKS[-1]:
        return f"vLLM takes adapters, and not full weights. Set learner.lora_rank from 1 to {_RANKS[-1]}"
    if (sampler.top_k or sampler.top_p < 1) and settings.algorithm.name != "filtered-reinforce":
        return (
            f"vLLM gives log-probabilities after top-k and top-p, and {settings.algorithm.name} needs those before. "
            "Set sampler.top_k to 0 and sampler.top_p to 1"
        )
    if sampler.temperature < _COLDEST or max(sampler.temperature, settings.evaluation.temperature) > _HOTTEST:
        return f"vLLM samples at temperatures from {_COLDEST} to {_HOTTEST}. Set one of those"
    if banned_ids > MAX_LISTED_TOKENS:
        return f"vLLM bans at most {MAX_LISTED_TOKENS:,} tokens, and {settings.model} reserves {banned_ids:,}. Take another model"
    return None


async def _try_out(server: VllmServer, encoder: Encoder, settings: Settings) -> None:
    name, models = PurePath(settings.model).name, await server.models()
    same = [one for one in models if name.lower() in (PurePath(said or "").name.lower() for said in (one.id, one.root))]
    if not same:
        found = ", ".join(repr(one.id) for one in models[:3]) or "no model"
        raise ModelUnusable(f"{server.shown} has {found}. If that is {name}, say so with --served-model-name.")
    if (length := same[0].max_model_len) and length < settings.agent.context:
        raise ModelUnusable(f"{server.shown} takes {length:,} tokens, which is less than agent.context.")
    await server.require_loading()
    prompt = encoder.encode_prompt([Said("user", ("Go on.",) if settings.agent.text else (_blank_screen(), "Go on."))])
    _, logprobs = await server.generate(same[0].id, prompt, max_tokens=1, allowed_token_ids=prompt.ids[:1])
    if abs(logprobs[0]) > 1e-3:  # the only token that is allowed is certain
        raise ModelUnusable(f"{server.shown} gives log-probabilities from before its bans and its temperature.")


def _blank_screen() -> bytes:
    PIL.Image.new("RGB", _SCREEN).save(png := io.BytesIO(), "PNG")
    return png.getvalue()
