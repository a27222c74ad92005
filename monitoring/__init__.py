"""Everything that happens to a prediction after it is made: ledger, statistics, alerts."""
