"""Tasks as data: their file (`files`), their grading (`grading`, `answers`), and other people's sets (`formats`)."""
