"""The channel to an instance of an application that the user hosts."""
