"""Static HTML pages for snapshots, synthesized sites and runs. They work offline."""
