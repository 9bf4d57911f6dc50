"""The sampler for `sampler.url`: a vLLM server, into which each new LoRA adapter is loaded.

It uses vLLM's routes for token ids and for adapters, as of release 0.35.0. It has never met the real server.
"""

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
from pydantic import AliasPath, BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from weblica.agent.prompt import ChatMessage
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

_BANNED_LOGIT_BIAS = -100.0
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_MIN_TEMPERATURE, _MAX_TEMPERATURE = 0.01, 2


class _Token(BaseModel):
    token_id: int
    logprob: FiniteFloat


class _Generated(BaseModel):
    prompt_token_ids: Ids
    finish_reason: str | None = Field(validation_alias=AliasPath("choices", 0, "finish_reason"))
    tokens: list[_Token] = Field(validation_alias=AliasPath("choices", 0, "logprobs", "content"))


class ServedModel(BaseModel):
    """An entry of `/v1/models`."""

    id: str
    root: str | None = None
    parent: str | None = None
    """For an adapter, its base model."""
    max_model_len: int | None = None


class _Connection(Connection):
    def read(self, text: str) -> dict[str, Any]:
        return {} if text.startswith("Success: LoRA adapter") else super().read(text)


class VllmServer:
    """A client of the server. Calls raise `ModelUnusable` to stop the run, and `CallFailed` if only they are lost."""

    def __init__(self, url: str, vision: VisionAdapter | None, at_once: int) -> None:
        self._vision = vision
        self._endpoint = Endpoint(url, os.environ.get(MODEL_KEY, ""), MODEL_KEY)
        self._endpoint.url = self._endpoint.url.removesuffix("/v1")
        self.shown = f"The vLLM server at {self._endpoint.shown}"
        self._replies = self._connect(at_once)
        self._control = self._connect()  # of its own, so that loading an adapter never waits for a reply

    async def close(self) -> None:
        await self._replies.close()
        await self._control.close()

    async def models(self) -> list[ServedModel]:
        """The base models that it serves."""
        try:
            models = TypeAdapter(list[ServedModel]).validate_python(
                (await self._control.request("/v1/models")).data.get("data")
            )
        except ValidationError:
            raise ModelUnusable(f"{self.shown} does not list its models. Check sampler.url.") from None
        return [model for model in models if not model.parent]

    async def generate(self, model: str, prompt: Prompt, **sampling: Any) -> tuple[Ids, tuple[float, ...]]:
        """Returns the sampled tokens and their log-probabilities. Keywords are vLLM's `SamplingParams`."""
        body = {
            "model": model,
            "token_ids": self._collapse_placeholders(prompt),
            "content_parts": [{"type": "image_url", "url": image_url(one.png)} for one in prompt.images],
            "sampling_params": sampling | {"logprobs": 0, "detokenize": False},
            "return_token_ids": True,
        }
        try:
            response = _Generated.model_validate((await self._replies.request("/inference/v1/generate", body)).data)
        except ValidationError:
            raise CallFailed(f"{self.shown} gave no token ids with log-probabilities. Use vLLM 0.35.") from None
        if response.prompt_token_ids != prompt.ids:
            raise ModelUnusable(
                f"{self.shown} reads other tokens than the learner: {len(response.prompt_token_ids):,} for a prompt of "
                f"{len(prompt.ids):,}. Leave its image sizes as the model has them."
            )
        if response.finish_reason not in ("stop", "length") or not response.tokens:
            raise CallFailed(f"{self.shown} broke a reply off ({response.finish_reason!r:.20}). Check its log.", "cut")
        return tuple(token.token_id for token in response.tokens), tuple(token.logprob for token in response.tokens)

    async def require_loading(self) -> None:
        """Checks for the route that loads adapters: a server with it rejects a nameless one, and others give 404."""
        with suppress(RequestRejected):
            await self._control.request("/v1/load_lora_adapter", {"lora_name": "", "lora_path": ""})

    async def load(self, adapter: Path) -> None:
        """Loads an adapter under its folder's name. In place, since a retry may find that the first attempt arrived."""
        body = {"lora_name": adapter.name, "lora_path": str(adapter), "load_inplace": True}
        await self._control.request("/v1/load_lora_adapter", body)

    async def unload(self, adapter: Path) -> None:
        """Tries once, briefly, to unload an adapter. Failure is harmless: vLLM evicts one that is not used."""
        once = self._connect(seconds=5, retries=0)
        try:
            with suppress(CallFailed, ModelUnusable):
                await once.request("/v1/unload_lora_adapter", {"lora_name": adapter.name})
        finally:
            await once.close()

    def _connect(self, at_once: int = 1, seconds: float = 600, retries: int = 5) -> Connection:
        return _Connection(self._endpoint, Budget(None, None, None), at_once, seconds, retries)

    def _collapse_placeholders(self, prompt: Prompt) -> list[int]:
        """The ids with one placeholder for each image, as the chat template wrote them. The server expands those."""
        ids = list(prompt.ids)
        start = 0
        for image in prompt.images:
            assert self._vision
            expanded = self._vision.placeholder_ids(image)
            start = ids.index(self._vision.image_token_id, start) - expanded.index(self._vision.image_token_id)
            ids[start : start + len(expanded)] = [self._vision.image_token_id]
            start += 1
        return ids


@dataclass
class _Adapter:
    folder: Path
    version: int
    replies: int = 0
    """How many are under way with it."""


class VllmSampler(Sampler):
    """Samples on a vLLM server. Adapters are saved in `folder`, which the server must see at the same path.

    vLLM keys its prefix cache by an adapter's name and path. Neither is used twice, so no cache outlives an update.
    """

    def __init__(self, network: Network, encoder: Encoder, settings: SamplerSettings, folder: Path) -> None:
        self._network = network
        self._eos_token_ids = encoder.eos_token_ids
        self._settings = settings
        self._folder = folder.absolute()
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
        self._network.tokens_and_positions(request.prompt)  # a prompt that the learner cannot take fails here
        adapter = self._adapters[-1]
        adapter.replies += 1
        try:
            generate = self._choose if request.options else self._generate
            return replace(await generate(adapter.folder.name, request), version=adapter.version)
        finally:
            adapter.replies -= 1

    async def update_weights(self, network: Network, version: int) -> None:
        """Loads a new adapter. Nothing pauses: replies under way end with the adapter that they began with."""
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

    async def _generate(self, model: str, request: SampleRequest) -> Sample:
        reply, logprobs = await self._server.generate(
            model,
            request.prompt,
            max_tokens=request.max_tokens,
            seed=request.seed,
            temperature=request.temperature,
            top_k=self._settings.top_k,
            top_p=self._settings.top_p,
            stop_token_ids=self._eos_token_ids,
            logit_bias=dict.fromkeys(map(str, self._network.banned_ids), _BANNED_LOGIT_BIAS),
        )
        if not set(reply).isdisjoint(self._network.banned_ids):
            raise BadSample(f"{self._server.shown} wrote a banned token. Use vLLM 0.35.")
        return Sample(request.prompt, reply, logprobs)

    async def _choose(self, model: str, request: SampleRequest) -> Sample:
        """Constrained decoding, by one call for each branch of the options. The prefix cache makes later ones cheap."""
        reply: Ids = ()
        logprobs: list[float] = []
        while allowed := allowed_tokens(request.options, reply):
            is_forced = len(allowed) == 1
            token, logprob = (
                (allowed[0], 0.0) if is_forced else await self._choose_token(model, request, reply, allowed)
            )
            reply += (token,)
            logprobs.append(logprob)
        return replace(constrained_sample(request.prompt, request.options, reply), logprobs=tuple(logprobs))

    async def _choose_token(self, model: str, request: SampleRequest, prefix: Ids, allowed: Ids) -> tuple[int, float]:
        if len(allowed) > MAX_LISTED_TOKENS:
            raise BadSample(f"vLLM chooses among at most {MAX_LISTED_TOKENS:,} tokens. Set agent.choose to false.")
        tokens, logprobs = await self._server.generate(
            model,
            replace(request.prompt, ids=request.prompt.ids + prefix),
            max_tokens=1,
            seed=request.seed + (len(prefix) << 32),
            temperature=request.temperature,
            allowed_token_ids=allowed,
        )
        if len(tokens) != 1 or tokens[0] not in allowed:
            raise BadSample(f"{self._server.shown} chose a token that was not allowed. Use vLLM 0.35.")
        return tokens[0], logprobs[0]

    async def _retire(self, adapters: list[_Adapter]) -> None:
        await asyncio.gather(*(self._server.unload(adapter.folder) for adapter in adapters))
        for adapter in adapters:
            self._adapters.remove(adapter)
            shutil.rmtree(adapter.folder, ignore_errors=True)


async def require_vllm(spec: ModelSpec, encoder: Encoder, settings: Settings) -> None:
    """Checks that the server can sample for this run, before any weights are fetched."""
    if problem := _unsupported_setting(settings, len(encoder.banned_ids(spec.config.get_text_config().vocab_size))):
        raise InputError(f"{problem}, or leave sampler.url empty to sample in this process.")
    server = VllmServer(settings.sampler.url, encoder.vision, 1)
    try:
        await _probe(server, encoder, settings)
    except (CallFailed, ModelUnusable) as error:
        raise WeblicaError(f"{error}\nThis run needs: {serve_command(settings, encoder)}") from None
    finally:
        await server.close()


def serve_command(settings: Settings, encoder: Encoder) -> str:
    """The command that starts a server for this run."""
    rank = next(rank for rank in _LORA_RANKS if rank >= settings.learner.lora_rank)
    no_tiles = """ --mm-processor-kwargs '{"do_image_splitting": false}'"""
    return (
        f"VLLM_ALLOW_RUNTIME_LORA_UPDATING=1 vllm serve {shlex.quote(settings.model)} --enable-scale-out "
        f"--logprobs-mode processed_logprobs --enable-lora --max-loras 2 --max-lora-rank {rank} "
        f"--max-model-len {settings.agent.context}{no_tiles if isinstance(encoder.vision, SmolVision) else ''}"
    )


def _unsupported_setting(settings: Settings, banned: int) -> str | None:
    sampler = settings.sampler
    if not 0 < settings.learner.lora_rank <= _LORA_RANKS[-1]:
        return f"vLLM takes adapters, and not full weights. Set learner.lora_rank from 1 to {_LORA_RANKS[-1]}"
    if (sampler.top_k or sampler.top_p < 1) and settings.algorithm.name != "filtered-reinforce":
        return (
            f"vLLM gives log-probabilities after top-k and top-p, and {settings.algorithm.name} needs those before. "
            "Set sampler.top_k to 0 and sampler.top_p to 1"
        )
    if (
        sampler.temperature < _MIN_TEMPERATURE
        or max(sampler.temperature, settings.evaluation.temperature) > _MAX_TEMPERATURE
    ):
        return f"vLLM samples at temperatures from {_MIN_TEMPERATURE} to {_MAX_TEMPERATURE}. Set one of those"
    if banned > MAX_LISTED_TOKENS:
        return f"vLLM bans at most {MAX_LISTED_TOKENS:,} tokens, and {settings.model} reserves {banned:,}. Take another model"
    return None


async def _probe(server: VllmServer, encoder: Encoder, settings: Settings) -> None:
    """Checks the server's model, its context, its loading of adapters, and its log-probabilities."""
    name = PurePath(settings.model).name
    models = await server.models()
    same = [one for one in models if name.lower() in (PurePath(said or "").name.lower() for said in (one.id, one.root))]
    if not same:
        served = ", ".join(repr(one.id) for one in models[:3]) or "no model"
        raise ModelUnusable(f"{server.shown} has {served}. If that is {name}, say so with --served-model-name.")
    if (length := same[0].max_model_len) and length < settings.agent.context:
        raise ModelUnusable(f"{server.shown} takes {length:,} tokens, which is less than agent.context.")
    await server.require_loading()
    prompt = encoder.encode_prompt(
        [ChatMessage("user", ("Go on.",) if settings.agent.text else (_blank_screen(), "Go on."))]
    )
    _, logprobs = await server.generate(same[0].id, prompt, max_tokens=1, allowed_token_ids=prompt.ids[:1])
    if abs(logprobs[0]) > 1e-3:  # the only token that is allowed is certain
        raise ModelUnusable(f"{server.shown} gives log-probabilities from before its bans and its temperature.")


def _blank_screen() -> bytes:
    png = io.BytesIO()
    PIL.Image.new("RGB", (1280, 720)).save(png, "PNG")
    return png.getvalue()
