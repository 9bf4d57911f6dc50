"""One step as a row of training data, in the forms that trainers read."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from weblica.agent.prompt import Said
from weblica.llm.messages import encodable

Row = dict[str, Any]
Form = Callable[[Sequence[Said], bool], Row]


def llama_factory(said: Sequence[Said], pictures: bool) -> Row:
    """Each image is an <image> in a string. The loader counts these tags, so text may hold none of its own."""

    def text(part: str | bytes) -> str:
        return "<image>" if isinstance(part, bytes) else re.sub("<(?=(image|video|audio)>)", "&lt;", encodable(part))

    return {"messages": [{"role": role, "content": "".join(map(text, parts))} for role, parts in said]}


def trl(said: Sequence[Said], pictures: bool) -> Row:
    """TRL puts the loss on the completion. A column has one type, so with images every content is a list."""

    def content(parts: Sequence[str | bytes]) -> object:
        blocks = [{"type": "image"} if isinstance(p, bytes) else {"type": "text", "text": encodable(p)} for p in parts]
        return blocks if pictures else blocks[0]["text"]

    messages = [{"role": role, "content": content(parts)} for role, parts in said]
    return {"prompt": messages[:-1], "completion": messages[-1:]}


FORMS: dict[str, Form] = {"llama-factory": llama_factory, "trl": trl}
