"""A run folder without its secrets, in one zip."""
