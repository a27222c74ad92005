"""Compares ways of balancing classes, by fitting many networks that are not kept."""
