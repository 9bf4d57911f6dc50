"""From a conversation to token ids, through the model's own chat template."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from weblica.agent.prompt import Said
from weblica.train.models.vision import VisionAdapter
from weblica.train.samples import Ids, Prompt


class Encoder:
    def __init__(self, tokenizer: Any, vision: VisionAdapter | None, eos_token_ids: Sequence[int]) -> None:
        self.tokenizer, self.vision, self.eos_token_ids = tokenizer, vision, tuple(eos_token_ids)
        reserved = {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
        self._reserved = reserved | set(tokenizer.all_special_ids) | ({vision.image_token_id} if vision else set())
        spellings = tokenizer.convert_ids_to_tokens(sorted(self._reserved))
        self._before_reserved = re.compile(f"(?={'|'.join(map(re.escape, spellings))})(.)")

    def banned_ids(self, vocabulary: int) -> list[int]:
        """What a reply cannot hold: placeholders, the template's marks, and ids that stand for nothing."""
        return sorted((self._reserved - set(self.eos_token_ids)) | set(range(len(self.tokenizer), vocabulary)))

    def encode_prompt(self, conversation: Sequence[Said]) -> Prompt:
        """If it ends with the assistant's words, the reply goes on from them."""
        said, begun = list(conversation), ""
        if said[-1].role == "assistant":
            begun = self._inert(str(said.pop().parts[0]))
        messages = [{"role": role, "content": self._content(parts)} for role, parts in said]
        text = self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True) + begun
        ids = self.tokenizer.encode(text, add_special_tokens=False)
        if not (vision := self.vision):
            return Prompt(tuple(ids))
        images = tuple(vision.image(part) for _, parts in said for part in parts if isinstance(part, bytes))
        pictures = map(vision.placeholder_ids, images)
        return Prompt(
            tuple(one for token in ids for one in (next(pictures) if token == vision.image_token_id else [token])),
            images,
        )

    def encode_replies(self, texts: Sequence[str]) -> list[Ids]:
        """Each with its end."""
        spelled = self.tokenizer(list(map(self._inert, texts)), add_special_tokens=False)["input_ids"]
        return [(*ids, self.eos_token_ids[0]) for ids in spelled]

    def decode(self, reply: Ids) -> str:
        said: str = self.tokenizer.decode([token for token in reply if token not in self.eos_token_ids])
        return said

    def save(self, folder: Path) -> None:
        self.tokenizer.save_pretrained(folder)
        if self.vision:
            self.vision.save(folder)

    def _content(self, parts: Sequence[str | bytes]) -> object:
        if not self.vision:
            return self._inert("\n".join(map(str, parts)))
        return [
            {"type": "image"} if isinstance(part, bytes) else {"type": "text", "text": self._inert(part)}
            for part in parts
        ]

    def _inert(self, text: str) -> str:
        """A task or a page may spell a reserved token. With a space after its first character, it stays text."""
        return self._before_reserved.sub(r"\1 ", text.encode(errors="replace").decode())
