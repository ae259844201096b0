"""From a user's table to bins and integer statistics."""
