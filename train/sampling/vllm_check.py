"""Whether a vLLM server can sample for a run, told before any weights are fetched."""

import io
import shlex
from pathlib import PurePath

import PIL.Image

from weblica.agent.prompt import Said
from weblica.core.errors import InputError, WeblicaError
from weblica.llm import CallFailed, ModelUnusable
from weblica.train.config import Settings
from weblica.train.models.chat_template import Encoder
from weblica.train.models.load import ModelSpec
from weblica.train.models.vision import SmolVision
from weblica.train.sampling.vllm_server import MAX_LISTED_TOKENS, VllmServer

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
