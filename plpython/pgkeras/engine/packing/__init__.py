"""Rows to records, and records to buffers."""
