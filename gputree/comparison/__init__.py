"""Training gputree beside other libraries. `gputree.compare` and the benchmarks both use it."""
