"""Drawing the rows of each tree, and the rows that are held out."""
