"""The programs that turn model replies into tool calls."""
