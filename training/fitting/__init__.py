"""Fits a network to decoded examples, on any Keras backend."""
