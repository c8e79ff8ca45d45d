"""The `kakuro` family: its generator, its source and its solver."""
