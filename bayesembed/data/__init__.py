"""Containers: they read, check and index the user's input, once."""
