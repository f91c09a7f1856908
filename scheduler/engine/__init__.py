"""Snapshot and demand in, explained decision out. No Django, clock or I/O; ids are strings."""
