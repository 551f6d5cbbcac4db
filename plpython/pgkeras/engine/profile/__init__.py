"""Facts about the whole table."""
