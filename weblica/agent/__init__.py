"""From what an agent sees to what it does."""

from weblica.agent.model_agent import ModelAgent

__all__ = ["ModelAgent"]
