"""The maths of training: advantages, losses, and the batch that each algorithm builds."""
