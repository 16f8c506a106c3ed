"""Skip-thought vectors."""
