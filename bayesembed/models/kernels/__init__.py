"""Kernel embeddings of distributions: densities of tables, two-sample questions, matching and sketches."""
