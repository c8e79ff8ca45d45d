"""Each file format, loaded into an image."""
