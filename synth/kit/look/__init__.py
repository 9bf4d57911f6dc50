"""How a site looks. `choose` draws its style, layout and type, with a palette from `colours` and its `pictures`."""
