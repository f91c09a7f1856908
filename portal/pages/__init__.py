"""The web pages: a module per noun, built from the parts in `kit`."""
