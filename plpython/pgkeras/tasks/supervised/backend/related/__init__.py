"""Choosing what a fit learns from related tables. sources/related/ computes it."""
