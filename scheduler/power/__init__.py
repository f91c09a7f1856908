"""The programs of the `fence-agents` package, which switch the power of hosts. Nothing here uses the database."""
