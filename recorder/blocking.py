"""`weblica.record` and `weblica.check`."""

from weblica.env.blocking import blocking
from weblica.recorder.check import check_async
from weblica.recorder.record import record_async

record = blocking(record_async)
check = blocking(check_async)
