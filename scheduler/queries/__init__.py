"""Reads that pages, REST and actions share. Those that take an actor return only what that actor may see."""
