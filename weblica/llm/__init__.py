"""The one model client, for any OpenAI-compatible server."""

from weblica.llm.budget import Prices, Usage
from weblica.llm.config import configured_model
from weblica.llm.errors import CallFailed, CannotSee, CapReached, ModelUnusable
from weblica.llm.messages import Completion, Message, assistant, image_url, system, user
from weblica.llm.model import Model
from weblica.llm.structure import ReplySchema

__all__ = [
    "CallFailed",
    "CannotSee",
    "CapReached",
    "Completion",
    "Message",
    "Model",
    "ModelUnusable",
    "Prices",
    "ReplySchema",
    "Usage",
    "assistant",
    "configured_model",
    "image_url",
    "system",
    "user",
]
