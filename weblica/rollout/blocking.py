"""`weblica.evaluate`: the blocking form of `evaluate_async`."""

from weblica.env.blocking import blocking
from weblica.rollout.runs.evaluate import evaluate_async

evaluate = blocking(evaluate_async)
