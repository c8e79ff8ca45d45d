"""`nxrev compare`: whether a model did worse in one sweep than in an earlier one."""
