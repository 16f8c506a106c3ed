"""Models of texts and messages."""
