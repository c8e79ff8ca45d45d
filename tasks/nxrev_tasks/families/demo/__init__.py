"""The `demo` task: its generator, its source and its solver."""
