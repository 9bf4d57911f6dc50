"""The experiments that only read, and so may run on anybody's site."""
