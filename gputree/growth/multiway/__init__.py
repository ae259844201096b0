"""Multi-way splits, ID3, C4.5, and the criteria that the back ends' kernels lack.

The back end builds histograms and partitions rows as for any tree. The host chooses the splits.
"""
