"""From an image to named functions, data and references."""
