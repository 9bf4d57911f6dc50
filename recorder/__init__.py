"""Makes a snapshot from a live site: drives it, learns its rules, and checks the result."""
