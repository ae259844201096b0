"""Each header repeats its namesake in ``gputree/losses``, operation for operation."""
