"""The Bayesian kernel mean embedding, and the comparison of two samples."""
