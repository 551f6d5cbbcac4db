"""What the kinds of column share in the backend, which has only the standard library."""
