"""Models that map whole texts to vectors."""
