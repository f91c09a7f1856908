"""Where `moorage import` can read from. Each module has `add_parsers`, and is listed in commands/import.py."""
