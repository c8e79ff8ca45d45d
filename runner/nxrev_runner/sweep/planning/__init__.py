"""Which attempts a sweep still needs, and what they would cost."""
