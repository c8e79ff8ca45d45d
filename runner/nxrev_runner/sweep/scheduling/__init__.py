"""When and where a sweep's attempts start."""
