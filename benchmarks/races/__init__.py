"""One module for each job on which we race the peers.

A module has `races(data)`, which yields a `Race` for each case. A missing peer skips the job.
"""
