"""What keeps an agent from writing to a live site, and from reaching private addresses."""
