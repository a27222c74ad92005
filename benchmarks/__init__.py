"""Measurements beside peers. Run each from the repository root: `python -m benchmarks.NAME`."""
