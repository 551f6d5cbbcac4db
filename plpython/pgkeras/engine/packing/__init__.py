"""Turning rows into records, and records into buffers."""
