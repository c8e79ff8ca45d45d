"""A task and its answer key, as `task.toml` describes them."""
