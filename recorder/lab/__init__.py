"""The means of all experiments: a reader with no browser, the comparison of responses, and what is known of a state."""
