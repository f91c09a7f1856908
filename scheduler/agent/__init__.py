"""Runs on a host and makes it match what the ledger has placed there. Reaches the server by REST and websocket only."""
