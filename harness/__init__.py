"""Real servers and made-up data, shared by the tests and the benchmarks.

Neither of those imports the other. Nothing here imports pytest, as the benchmarks run without it.
"""
