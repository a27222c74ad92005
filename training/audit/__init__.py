"""What is wrong with a data set, before any model is trained on it."""
