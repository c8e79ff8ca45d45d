"""The chat completions format: what the agent sends, what goes upstream, what the agent gets."""
