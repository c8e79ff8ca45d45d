"""Every number of the report, computed once for the terminal, the page and the JSON."""
