"""Goes through a live site as a visitor would, to record what an agent is likely to touch."""
