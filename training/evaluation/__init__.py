"""How well a stored model does on held-out data, and whether it may be released."""
