"""What is known of each row beside its features: its target, weight, offset, group and time."""
