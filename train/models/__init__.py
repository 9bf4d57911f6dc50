"""A language or vision-language model, as both the learner and the sampler in this process run it."""
