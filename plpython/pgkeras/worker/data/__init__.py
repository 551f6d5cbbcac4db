"""Turning buffers and JSON rows into a network's inputs and truths."""
