"""Reading the chunks of a raw table, and mapping their values to bin numbers."""
