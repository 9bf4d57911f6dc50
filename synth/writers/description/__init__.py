"""A model writes a site's description, which the kit then renders."""
