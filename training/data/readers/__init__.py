"""Opens a data set in any of the supported layouts."""
