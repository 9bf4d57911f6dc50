"""`weblica audit`: the same episodes on a snapshot and on its app."""
