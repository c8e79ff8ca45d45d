"""The `interpreter` family: its generator, its source and its solver."""
