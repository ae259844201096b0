"""Growing trees a level at a time: histograms, splits and partitions."""
