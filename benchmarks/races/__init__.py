"""One module for each job on which we race the peers.

A module has `races(data)`, which yields a `Race` for each case. It imports its peers at the top, so that a missing one
skips the job.
"""
