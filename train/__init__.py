"""Trains a policy on its own rollouts."""
