"""Buffers and JSON rows to a network's inputs and truths."""
