"""Progress read from what a program says about itself."""
