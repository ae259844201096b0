"""Growing trees from a binned table and the statistics of its rows."""
