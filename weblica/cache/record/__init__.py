"""Passes requests on to the live site, and stores the exchanges."""
