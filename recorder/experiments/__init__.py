"""Leads the experiments along the flows, and runs those that write."""
