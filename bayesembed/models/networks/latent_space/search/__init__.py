"""Simulation and rankings over all pairs, through a tree that passes over most of them."""
