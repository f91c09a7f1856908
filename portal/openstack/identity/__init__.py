"""Enough of Keystone's API to log in, and to look up projects and users."""
