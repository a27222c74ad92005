"""How soon the alerts come, and that they stay away. `python -m benchmarks.detection --help`."""
