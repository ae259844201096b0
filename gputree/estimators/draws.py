"""Pickles of release 0.1 name this module."""

from gputree.ensemble.sampling import SamplingRecord as Draws

__all__ = ["Draws"]
