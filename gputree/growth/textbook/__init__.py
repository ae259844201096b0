"""Growth under the textbook's options: multi-way splits, other criteria, C4.5.

The back end builds histograms and moves entries, as for any tree; the host chooses the splits.
"""
