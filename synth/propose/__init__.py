"""`tasks propose`: a model writes tasks for a recorded snapshot."""
