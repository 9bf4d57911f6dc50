"""Tools that an agent can call in any environment, and the sandbox in which its code runs."""
