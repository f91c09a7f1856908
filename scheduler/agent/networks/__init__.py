"""Connects a real host's guests to their networks, with `ip`, `bridge` and `nft`."""
