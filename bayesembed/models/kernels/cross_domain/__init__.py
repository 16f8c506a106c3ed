"""Matching bags of words across two domains."""
