"""Where teams keep snapshots for each other: a folder, a web server or a bucket."""
