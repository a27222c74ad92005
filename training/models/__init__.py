"""The Keras networks for each kind of input, and how their inputs are augmented."""
