"""Where predictions and labels are kept: workers' journals, their transports, and SQLite."""
