"""The ways to write a site: a model writes its code, or a model or the generator describes it for the kit."""
