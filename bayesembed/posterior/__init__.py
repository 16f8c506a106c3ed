"""Fits, and all that is computed from draws."""
