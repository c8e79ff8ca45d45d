"""One file for each command. Each imports what it needs when called, so `--help` is quick."""
