"""Architectures: the allow-list, Keras 2's spelling, and what the JSON tells."""
