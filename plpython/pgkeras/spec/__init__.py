"""Descriptions that the backend and the worker both read. They use only the standard library."""
