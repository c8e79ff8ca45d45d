"""Which attempts a report or an export is about, and what it may show of them."""
