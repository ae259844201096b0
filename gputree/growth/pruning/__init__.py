"""Pruning fitted trees, on the host."""
