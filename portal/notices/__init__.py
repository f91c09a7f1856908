"""Tells people and programs what has happened. All of it follows the events table, and none of it holds up a write."""
