"""Many trees from the one grower: bagged, adaptively boosted and gradient boosted."""
