"""The kit: renders a description as a static site, and derives tasks from the same data.

- `description` is its input. A model writes one, or `generate` does, and `normalize` makes it fit to build.
- `site_model` resolves it into one site, with `conventions` (widgets, labels, addresses) and a `look`.
- `render` makes the files, and `tasks.derive` draws the tasks, which each skill's module in `skills` defines.

`render.build` runs the last two steps. Every random choice follows from the site's `SiteSpec`, so changing the order
of the draws changes the site that a seed gives.
"""
