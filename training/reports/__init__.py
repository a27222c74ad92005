"""The HTML reports of `audit`, `evaluate` and `study`."""
