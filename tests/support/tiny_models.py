"""Tiny models with random weights, each written to a folder that `--model` takes. Nothing is downloaded.

Torch is imported only when one is written, since every pytest worker collects every file.
"""

import json
from pathlib import Path

START, END, PAD, IMAGE = "<|im_start|>", "<|im_end|>", "<|endoftext|>", "<|image_pad|>"
AROUND_IMAGES = ["<|vision_start|>", "<|vision_end|>", "<fake_token_around_image>", "<global-img>"]

_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}"
    "{% if part.type == 'image' %}PICTURE{% else %}{{ part.text }}{% endif %}{% endfor %}{% endif %}"
    "{{ '<|im_end|>\n' }}{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
_WORDS = """user assistant system Do "stop" scroll down up back type answer click the page and then open find search for
what is of in to a you your number guess higher lower than between have turns with \\boxed{1} At Nothing it that"""
_DECODER = {
    "num_hidden_layers": 2,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 12,
    "vocab_size": 448,  # as in real models, the last ids stand for nothing
    "initializer_range": 0.2,  # large enough for a wrong position or picture to show in the logits
}
_TOWER = {"hidden_size": 16, "intermediate_size": 24, "initializer_range": 0.2}


def llama(folder) -> Path:
    import transformers

    ends = _tokenizer(folder, "")
    return _model(folder, transformers.LlamaForCausalLM, transformers.LlamaConfig(**_DECODER, **ends), ends)


def qwen3_vl(folder) -> Path:
    """A picture becomes at most 16 tokens, in a grid of its own proportions, with two DeepStack levels."""
    import transformers

    ends = _tokenizer(folder, f"<|vision_start|>{IMAGE}<|vision_end|>")
    ids = transformers.AutoTokenizer.from_pretrained(folder).convert_tokens_to_ids
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 2, 2]}
    tower = {"depth": 2, "num_heads": 2, "patch_size": 4, "out_hidden_size": 32, "num_position_embeddings": 16}
    config = transformers.Qwen3VLConfig(
        text_config=_DECODER | {"num_hidden_layers": 3, "rope_parameters": rope},
        vision_config=_TOWER | tower | {"deepstack_visual_indexes": [0, 1]},
        image_token_id=ids(IMAGE),
        vision_start_token_id=ids("<|vision_start|>"),
        vision_end_token_id=ids("<|vision_end|>"),
    )
    pixels = {"shortest_edge": 4 * 64, "longest_edge": 16 * 64}
    _processor(folder, "Qwen2VLImageProcessor", size=pixels, patch_size=4, merge_size=2, temporal_patch_size=2)
    return _model(folder, transformers.Qwen3VLForConditionalGeneration, config, ends)


def smolvlm(folder) -> Path:
    """A picture becomes 4 tokens."""
    import transformers

    ends = _tokenizer(folder, IMAGE)
    config = transformers.Idefics3Config(
        text_config=_DECODER | ends | {"model_type": "llama"},
        vision_config=_TOWER | {"num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8},
        image_token_id=transformers.AutoTokenizer.from_pretrained(folder).convert_tokens_to_ids(IMAGE),
        pad_token_id=ends["pad_token_id"],
        scale_factor=2,
    )
    _processor(folder, "Idefics3ImageProcessor", size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
    return _model(folder, transformers.Idefics3ForConditionalGeneration, config, ends)


def _tokenizer(folder, picture):
    """Byte-level, so that it can spell anything. Returns the ids that a configuration names."""
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    pieces = Tokenizer(models.BPE())
    pieces.pre_tokenizer, pieces.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=440,
        special_tokens=[PAD, START, END, IMAGE, *AROUND_IMAGES],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    pieces.train_from_iterator([_WORDS], trainer)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=pieces, eos_token=END, pad_token=PAD)
    tokenizer.chat_template = _TEMPLATE.replace("PICTURE", picture)
    tokenizer.save_pretrained(folder)
    return {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}


def _processor(folder, kind, **settings):
    Path(folder, "preprocessor_config.json").write_text(json.dumps({"image_processor_type": kind, **settings}))


def _model(folder, kind, config, ends):
    import torch

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = kind(config)
    model.generation_config.update(**ends)
    model.save_pretrained(folder)
    return Path(folder)
