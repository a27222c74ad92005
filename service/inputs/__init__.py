"""The kinds of input, and the decoders that turn a file into an array for training and serving."""
