"""Features from related tables, as of a date. docs/architecture.md describes how they are computed."""
