"""Synthesizes sites and tasks. `run` is the job: one of the `writers` makes each site, and `proof` tests its tasks."""
