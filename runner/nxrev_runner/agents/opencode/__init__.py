"""OpenCode, the default agent."""
