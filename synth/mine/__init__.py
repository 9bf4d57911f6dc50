"""`tasks mine`: tasks from the structure of a recording, with no model."""
