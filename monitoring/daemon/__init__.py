"""The monitor process: it ingests the journals, runs detection and publishes snapshots."""
