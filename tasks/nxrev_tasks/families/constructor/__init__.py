"""The `constructor` family: its generator, its source and its solver."""
