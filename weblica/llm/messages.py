"""Chat messages, built from text and image bytes, and the completions that servers return for them."""

import base64
import re
from dataclasses import dataclass
from typing import Any

from weblica.core.errors import InputError
from weblica.llm.errors import CallFailed

Message = dict[str, Any]

_IMAGE_TYPES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"RIFF": "webp"}
# A chat template may open the block itself. The line break tells its end from a tag quoted inside a JSON string.
_THOUGHT = re.compile(r"\s*<think>(.*?)(?:</think>|\Z)|(.*?)</think>(?=\s*\n)", re.DOTALL)


def system(text: str) -> Message:
    return {"role": "system", "content": encodable(text)}


def assistant(text: str) -> Message:
    return {"role": "assistant", "content": encodable(text)}


def user(*parts: str | bytes) -> Message:
    """A user message of texts and images. Text alone is sent as one string, which every server takes."""
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) == len(parts):
        return {"role": "user", "content": encodable("\n\n".join(texts))}
    return {"role": "user", "content": [_part(part) for part in parts]}


def image_url(image: bytes) -> str:
    for start, kind in _IMAGE_TYPES.items():
        if image.startswith(start):
            return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
    raise InputError("These bytes are not an image that a model takes. Give PNG, JPEG or WebP.")


def followed_by(messages: list[Message], text: str) -> list[Message]:
    """Appends `text` to the last message if that is the user's, since many chat templates refuse two in a row."""
    if not messages or messages[-1]["role"] != "user":
        return [*messages, user(text)]
    content = messages[-1]["content"]
    longer = f"{content}\n\n{encodable(text)}" if isinstance(content, str) else [*content, _part(text)]
    return [*messages[:-1], {**messages[-1], "content": longer}]


def encodable(text: str) -> str:
    """Replaces any lone surrogate, which text from a page or a model can hold and UTF-8 cannot carry."""
    return text.encode("utf-8", "replace").decode()


def _part(part: str | bytes) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": encodable(part)}
    return {"type": "image_url", "image_url": {"url": image_url(part)}}


@dataclass(frozen=True)
class Completion:
    """A model's reply, with its reasoning apart from its text."""

    text: str
    reasoning: str = ""
    tokens_in: int = 0
    tokens_out: int = 0
    cached: bool = False


def read_completion(completion: dict[str, Any], tokens_in: int, tokens_out: int) -> Completion:
    """Reads a chat completion, as real servers write it. Raises `CallFailed` if it was refused, cut off or empty."""
    choices = completion.get("choices")
    choice = _fields(choices[0] if isinstance(choices, list) and choices else None)
    message = _fields(choice.get("message"))
    text = _text(message.get("content"))
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning"))
    if thought := _THOUGHT.match(text):
        reasoning += thought[1] or thought[2] or ""
        text = text[thought.end() :]
    text = text.strip()
    refusal = _text(message.get("refusal"))

    if refusal or choice.get("finish_reason") == "content_filter":
        said = " ".join(refusal.split())[:200] or "its content filter stopped the reply"
        raise CallFailed(f"The model refused ({said}). Reword the request or try another model.", "refusal", refusal)
    if choice.get("finish_reason") in ("length", "abort", "error"):
        remedy = "Serve it with a longer context, or use a model that can write more."
        problem = f"The model's reply was cut off after {tokens_out:,} tokens. {remedy}"
        raise CallFailed(problem, "cut", text, (tokens_in, tokens_out))
    if not text:
        raise CallFailed("The model's reply was empty. Try again, or try another model.", "empty")
    return Completion(text, reasoning.strip(), tokens_in, tokens_out)


def _fields(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(_text(_fields(part).get("text")) for part in content)
    return encodable(content) if isinstance(content, str) else ""
