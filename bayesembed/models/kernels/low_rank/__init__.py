"""Song and Dai's low-rank kernel density estimate."""
