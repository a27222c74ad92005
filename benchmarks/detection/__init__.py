"""Detection delay and false alarms. See `python -m benchmarks.detection --help`."""
