"""Benchmarks of particular tasks, and of ways to validate."""
