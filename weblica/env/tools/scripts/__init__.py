"""Programs that run inside the sandbox. They use the standard library alone, since Weblica is not there."""
