"""One attempt, from its options to its result."""
