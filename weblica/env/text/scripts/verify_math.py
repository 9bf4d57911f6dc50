"""Answers each line of JSON with True or False, and ends when its input does."""

import faulthandler
import json
import sys

from math_verify import parse, verify

print("ready", flush=True)
for line in sys.stdin:
    given, expected, seconds = json.loads(line)
    faulthandler.dump_traceback_later(seconds, exit=True)  # unlike a signal, this also ends one long multiplication
    print(bool(verify(parse(f"\\boxed{{{expected}}}"), parse(f"\\boxed{{{given}}}"))), flush=True)
    faulthandler.cancel_dump_traceback_later()
