"""Descriptions that the backend and the worker both read. Standard library only."""
