"""A private Docker engine, and the images that it would otherwise pull. Start with `engine`."""
