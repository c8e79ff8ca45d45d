"""Whether the stored files agree with one another, with the rules and with the keys."""
