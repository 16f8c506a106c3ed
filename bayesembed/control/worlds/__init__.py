"""The four worlds of Watter et al. (2015)."""
