"""vLLM's routes for token ids and for adapters, as in its release 0.35.0. They have never met the real server."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from weblica.llm import CallFailed, ModelUnusable, image_url
from weblica.llm.budget import Budget
from weblica.llm.config import MODEL_KEY
from weblica.llm.connection import Connection
from weblica.llm.endpoint import Endpoint
from weblica.llm.statuses import RequestRejected
from weblica.train.models.vision import VisionAdapter
from weblica.train.samples import Ids, Prompt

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
