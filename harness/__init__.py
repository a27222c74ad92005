"""Real servers and made-up data, shared by the tests and the benchmarks."""
