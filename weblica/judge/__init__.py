"""From an episode to a verdict, for tasks that have no exact check."""

from weblica.judge.blocklist import Blocklist
from weblica.judge.judge import Judge

__all__ = ["Blocklist", "Judge"]
