"""The `embedded` family: its generator, its source and its solver."""
