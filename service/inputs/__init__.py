"""The kinds of input. Training and serving both turn a file into an array through `decode`."""
