"""Totals that add up across shards, and the metrics made of them."""
