"""The commands that work from anywhere. Nothing here loads Django: a `Backend` reaches the data."""
