"""The subcommands. Every public click command in these modules is added to `weblica` automatically."""
