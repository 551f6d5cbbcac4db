"""Anomaly detection: scoring how unusual a row is, with no target."""
