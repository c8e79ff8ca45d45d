"""`nxrev tasks` and its commands."""
