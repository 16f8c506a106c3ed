"""The density of a table, from a tree of hidden states."""
