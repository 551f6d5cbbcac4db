"""A worker's share of a fit."""
