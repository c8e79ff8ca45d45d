"""The `dwarf` family: its generator, its source and its solver."""
