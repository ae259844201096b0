"""From a table's values to bin numbers."""
