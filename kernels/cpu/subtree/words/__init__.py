"""The search of default forests, which keeps all the sums of a bin in one word or a few."""
