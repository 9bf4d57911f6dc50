"""Reads a chat completion, as real servers write it."""

import re
from dataclasses import dataclass
from typing import Any

from weblica.llm.errors import CallFailed
from weblica.llm.messages import encodable

# A chat template may open the block itself. The line break tells its end from a tag quoted inside a JSON string.
_THOUGHT = re.compile(r"\s*<think>(.*?)(?:</think>|\Z)|(.*?)</think>(?=\s*\n)", re.DOTALL)


@dataclass(frozen=True)
class Completion:
    text: str
    reasoning: str = ""
    tokens_in: int = 0
    tokens_out: int = 0
    cached: bool = False


def read_reply(completion: dict[str, Any], tokens_in: int, tokens_out: int) -> Completion:
    """Raises unless the model finished and said something."""
    choices = completion.get("choices")
    choice = _fields(choices[0] if isinstance(choices, list) and choices else None)
    message = _fields(choice.get("message"))
    text = _text(message.get("content"))
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning"))
    if thought := _THOUGHT.match(text):
        reasoning, text = reasoning + (thought[1] or thought[2] or ""), text[thought.end() :]
    text, refusal = text.strip(), _text(message.get("refusal"))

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
