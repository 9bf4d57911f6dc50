"""For models that are too small to write an action, and choose among the valid ones."""
