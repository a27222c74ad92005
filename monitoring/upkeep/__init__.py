"""The `ledger` commands: back up, check and erase, with or without a server running."""
