"""`weblica.synthesize`, the blocking form of `synthesize_async`."""

from weblica.env.blocking import blocking
from weblica.synth.run import synthesize_async

synthesize = blocking(synthesize_async)
