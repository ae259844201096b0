"""Benchmarks of gputree beside its peers; docs/benchmarks.md gives the method."""
