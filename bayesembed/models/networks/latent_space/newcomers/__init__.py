"""Nodes that were not in a fit, placed without fitting again."""
