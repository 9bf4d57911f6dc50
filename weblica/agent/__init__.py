"""From what an agent sees to what it does."""

from weblica.agent.model_agent import ModelAgent
from weblica.agent.prompt import Prompting

__all__ = ["ModelAgent", "Prompting"]
