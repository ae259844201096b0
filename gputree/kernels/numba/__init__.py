"""How this package compiles, caches and calls functions with Numba."""
