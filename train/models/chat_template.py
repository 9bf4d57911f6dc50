"""From a conversation to token ids, through the model's own chat template."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from weblica.agent.prompt import ChatMessage
from weblica.train.models.vision import VisionAdapter
from weblica.train.samples import Ids, Prompt


class Encoder:
    """A model's tokenizer, chat template and image processor. No text that it encodes becomes a special token."""

    def __init__(self, tokenizer: Any, vision: VisionAdapter | None, eos_token_ids: Sequence[int]) -> None:
        self.tokenizer = tokenizer
        self.vision = vision
        self.eos_token_ids = tuple(eos_token_ids)
        special = {token_id for token_id, token in tokenizer.added_tokens_decoder.items() if token.special}
        self._special_ids = special | set(tokenizer.all_special_ids) | ({vision.image_token_id} if vision else set())
        spellings = tokenizer.convert_ids_to_tokens(sorted(self._special_ids))
        self._special_start = re.compile(f"(?={'|'.join(map(re.escape, spellings))})(.)")

    def banned_ids(self, vocab_size: int) -> list[int]:
        """The ids that a reply may not hold: special tokens other than an end, and ids beyond the tokenizer's."""
        return sorted((self._special_ids - set(self.eos_token_ids)) | set(range(len(self.tokenizer), vocab_size)))

    def encode_prompt(self, conversation: Sequence[ChatMessage]) -> Prompt:
        """Applies the chat template. If the last message is the assistant's, the reply continues it."""
        messages = list(conversation)
        reply_start = self._escape(str(messages.pop().parts[0])) if messages[-1].role == "assistant" else ""
        chat = [{"role": role, "content": self._content(parts)} for role, parts in messages]
        text = self.tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True) + reply_start
        ids = self.tokenizer.encode(text, add_special_tokens=False)
        if not self.vision:
            return Prompt(tuple(ids))
        images = tuple(self.vision.image(part) for _, parts in messages for part in parts if isinstance(part, bytes))
        placeholders = map(self.vision.placeholder_ids, images)
        expanded = (next(placeholders) if token == self.vision.image_token_id else [token] for token in ids)
        return Prompt(tuple(token for run in expanded for token in run), images)

    def encode_replies(self, texts: Sequence[str]) -> list[Ids]:
        """The ids of each text, followed by the end-of-sequence token."""
        encoded = self.tokenizer(list(map(self._escape, texts)), add_special_tokens=False)["input_ids"]
        return [(*ids, self.eos_token_ids[0]) for ids in encoded]

    def decode(self, reply: Ids) -> str:
        return str(self.tokenizer.decode([token for token in reply if token not in self.eos_token_ids]))

    def save(self, folder: Path) -> None:
        self.tokenizer.save_pretrained(folder)
        if self.vision:
            self.vision.processor.save_pretrained(folder)

    def _content(self, parts: Sequence[str | bytes]) -> object:
        if not self.vision:
            return self._escape("\n".join(map(str, parts)))
        return [
            {"type": "image"} if isinstance(part, bytes) else {"type": "text", "text": self._escape(part)}
            for part in parts
        ]

    def _escape(self, text: str) -> str:
        """Puts a space into any special token that a task or a page spells, so that it stays text."""
        return self._special_start.sub(r"\1 ", text.encode(errors="replace").decode())
