"""The model writes a site's code and its tasks, and mends them until they pass proof."""
