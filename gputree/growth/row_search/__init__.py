"""Splits that the back ends' histograms cannot score: several outputs, and the absolute error.

The back end's builder still owns the nodes and partitions the rows. The search reads each node's
rows on the host, and adds integers, so it finds the same split on every device.
"""
