"""Evenhand beside other servers of the same model, under `wrk`."""
