"""Reading the tables that users hold in memory, in the types that they store."""
