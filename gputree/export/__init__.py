"""A fitted model in other forms."""
