"""A loopback server that holds to the protocol of vLLM 0.35.0, and runs a model through plain transformers and peft.

It shares no code with the trainer. Like vLLM, it keeps what it has computed under the adapter's name and path.
"""

import base64
import copy
import io
from pathlib import Path

import PIL.Image
from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tests.support.origin import Origin


class SamplingParams(BaseModel):
    model_config = ConfigDict(extra="forbid")  # vLLM ignores a misspelled name, which would hide it

    max_tokens: int = Field(16, ge=1)
    temperature: float = Field(1, ge=0, le=2)
    top_k: int = Field(0, ge=-1)
    top_p: float = Field(1, gt=0, le=1)
    seed: int = Field(0, lt=1 << 63)
    logprobs: int | None = None
    detokenize: bool = True
    stop_token_ids: list[int] = []
    logit_bias: dict[int, float] = Field({}, max_length=1024)
    allowed_token_ids: list[int] | None = Field(None, min_length=1, max_length=1024)


class GenerateRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str
    token_ids: list[int] = Field(min_length=1)
    content_parts: list[dict] = []
    sampling_params: SamplingParams
    return_token_ids: bool = False


def error(code, message):
    return web.json_response({"error": {"message": message, "type": "Error", "param": None, "code": code}}, status=code)


class ServedVllm(Origin):
    """Its attributes are the server's flags. `before` is awaited ahead of each reply, and may answer in its place."""

    logprobs_mode, max_model_len, max_lora_rank, pixels, before = "processed_logprobs", 4096, 16, None, None

    def __init__(self, folder):
        import transformers

        self.name, self.adapters, self.loads, self._cache = str(folder), {}, 0, {}
        config = transformers.AutoConfig.from_pretrained(folder)
        has_vision = hasattr(config, "vision_config")
        self._kind = transformers.AutoModelForImageTextToText if has_vision else transformers.AutoModelForCausalLM
        self._base, self._tokenizer = (
            self._kind.from_pretrained(folder),
            transformers.AutoTokenizer.from_pretrained(folder),
        )
        self._processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil") if has_vision else None
        super().__init__(
            {
                "/v1/models": self._list,
                "/v1/load_lora_adapter": self._load,
                "/v1/unload_lora_adapter": self._unload,
                "/inference/v1/generate": self._generate,
                "*": lambda _: web.json_response({"detail": "Not Found"}, status=404),
            }
        )

    def _list(self, _):
        base = {"id": self.name, "root": self.name, "parent": None, "max_model_len": self.max_model_len}
        adapters = [{"id": name, "root": path, "parent": self.name} for name, (path, _) in self.adapters.items()]
        return {"object": "list", "data": [base, *adapters]}

    async def _load(self, request):
        import peft

        body = await request.json()
        if not ((name := body["lora_name"]) and (path := body["lora_path"])):
            return error(400, "Both 'lora_name' and 'lora_path' must be provided.")
        if name in self.adapters and not body.get("load_inplace"):
            return error(400, f"The lora adapter '{name}' has already been loaded.")
        if not Path(path, "adapter_config.json").is_file():
            return error(404, f"Loading lora {name} failed: No adapter found for {path}")
        if (rank := peft.LoraConfig.from_pretrained(path).r) > self.max_lora_rank:
            return error(500, f"LoRA rank {rank} is greater than max_lora_rank {self.max_lora_rank}.")
        self.adapters[name] = path, peft.PeftModel.from_pretrained(copy.deepcopy(self._base), path)
        self.loads += 1
        return web.Response(body=f"Success: LoRA adapter '{name}' added successfully.".encode())

    async def _unload(self, request):
        if not self.adapters.pop(name := (await request.json())["lora_name"], None):
            return error(404, f"The lora adapter '{name}' cannot be found.")
        return web.Response(body=f"Success: LoRA adapter '{name}' removed successfully.".encode())

    async def _generate(self, request):
        try:
            asked = GenerateRequest.model_validate(await request.json())
        except ValidationError as problem:
            return error(400, str(problem))
        if self.before and (answer := await self.before(asked)) is not None:
            return answer
        if asked.model not in (self.name, *self.adapters):
            return error(404, f"The model `{asked.model}` does not exist.")
        ids, seen = self._expanded(asked)
        content, params = list(self._drawn(asked, ids, seen)), asked.sampling_params
        tokens = [one["token_id"] for one in content]
        choice = {
            "index": 0,
            "token_ids": tokens,
            "finish_reason": "stop" if tokens[-1] in params.stop_token_ids else "length",
            "logprobs": None if params.logprobs is None else {"content": content},
        }
        return {
            "output_mode": "tokens",
            "prompt_token_ids": ids if asked.return_token_ids else None,
            "choices": [choice],
        }

    def _expanded(self, asked):
        """Each picture takes the place of one placeholder. Any further placeholders stay."""
        if not asked.content_parts:
            return asked.token_ids, {}
        token, is_qwen = self._base.config.image_token_id, self._base.config.model_type == "qwen3_vl"
        urls = [part["url"] for part in asked.content_parts if part["type"] == "image_url"]
        images = [PIL.Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB") for url in urls]
        if is_qwen:
            seen = self._processor(images=images, return_tensors="pt", **self.pixels or {})
            runs = [[token] * (int(grid.prod()) // 4) for grid in seen["image_grid_thw"]]
        else:
            seen = self._processor(images=[images], return_tensors="pt", do_image_splitting=False)
            edge, whole = self._tokenizer.convert_tokens_to_ids(["<fake_token_around_image>", "<global-img>"])
            runs = [[edge, whole, *[token] * 4, edge] for _ in images]
        return [one for id_ in asked.token_ids for one in (runs.pop(0) if id_ == token and runs else [id_])], dict(seen)

    def _drawn(self, asked, ids, seen):
        import torch

        params, ids = asked.sampling_params, list(ids)
        rng = torch.Generator().manual_seed(params.seed)
        for _ in range(params.max_tokens):
            logits = (raw := self._logits(asked, ids, seen)).clone()
            if params.allowed_token_ids:
                logits[:] = -torch.inf
                logits[params.allowed_token_ids] = raw[params.allowed_token_ids]
            logits[list(params.logit_bias)] += torch.tensor(list(params.logit_bias.values()))
            logits /= params.temperature or 1
            if params.top_k > 0:
                logits[logits < logits.topk(params.top_k).values[-1]] = -torch.inf
            odds, order = logits.softmax(0).sort(descending=True)
            if params.top_p < 1:
                logits[order[odds.cumsum(0) - odds >= params.top_p]] = -torch.inf
            ids.append(int(logits.softmax(0).multinomial(1, generator=rng) if params.temperature else order[0]))
            scores = (logits if self.logprobs_mode == "processed_logprobs" else raw).log_softmax(0)
            yield {"token_id": ids[-1], "logprob": float(scores[ids[-1]]), "rank": None, "top_logprobs": []}
            if ids[-1] in params.stop_token_ids:
                return

    def _logits(self, asked, ids, seen):
        import torch

        path, model = self.adapters.get(asked.model, (None, self._base))
        if (key := (asked.model, path, tuple(ids), str(asked.content_parts))) not in self._cache:
            row = torch.tensor([ids])
            kinds = (
                {"mm_token_type_ids": (row == model.config.image_token_id).int()} if "image_grid_thw" in seen else {}
            )
            with torch.no_grad():
                self._cache[key] = model(input_ids=row, use_cache=False, **seen, **kinds).logits[0, -1].clone()
        return self._cache[key]
