"""Applying a stored model: predict, evaluate and explain."""
