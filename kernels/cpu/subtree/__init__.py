"""Growing a small node to its leaves in one call."""
