"""The only code that writes. Each action takes the open `ledger.Write` first, and checks its actor itself."""
