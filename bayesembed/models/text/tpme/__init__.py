"""Topic-partitioned multinetwork embeddings."""
