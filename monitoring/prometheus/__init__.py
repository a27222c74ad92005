"""Prometheus's text format, and the configuration, rules and rule tests that go with it."""
