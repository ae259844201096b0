"""Threads, and the passing of arguments to kernels."""
