"""Convolutional dictionaries of phrases."""
