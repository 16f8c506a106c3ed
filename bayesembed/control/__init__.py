"""Planners, and simulated worlds in which to try them."""
