"""Word vectors that are a function of counts: LSA and SPPMI, and their bootstrap."""
