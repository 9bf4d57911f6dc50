"""Prints one generator's score for one answer. It runs in the sandbox."""

import base64
import pickle
import sys

import reasoning_gym

name, settings, entry, answer = pickle.loads(base64.b64decode(sys.stdin.read()))
generator = reasoning_gym.create_dataset(name, **settings)
print("scoring", flush=True)
print(f"\n{float(generator.score_answer(answer, entry))}")
