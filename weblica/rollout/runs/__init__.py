"""Evaluation runs: playing, storing, scoring, repeating and judging them again."""
