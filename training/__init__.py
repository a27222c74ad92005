"""From a data set to a stored model: audit, fit, export, evaluate, gate."""
