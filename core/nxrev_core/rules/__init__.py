"""Pure tables that decide which calls count and what an attempt scored."""
