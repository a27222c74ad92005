"""The BentoML service: how it is defined, built and started."""
