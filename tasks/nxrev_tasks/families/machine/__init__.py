"""The `machine` family: its generator, its source and its solver."""
