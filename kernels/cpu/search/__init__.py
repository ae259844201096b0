"""Finding a node's best split from its histograms."""
