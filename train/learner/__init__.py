"""Forward and backward passes, and the optimiser's step."""
