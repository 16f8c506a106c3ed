"""The user's own NumPyro program as a model."""
