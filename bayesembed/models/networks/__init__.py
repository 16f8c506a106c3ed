"""Models of networks."""
