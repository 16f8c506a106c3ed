"""The prior of the number of blocks, and of the number that hold some node."""

import math

import numpy as np
from scipy.special import gammaln, logsumexp

from bayesembed.inference import placement
from bayesembed.inference.priors import Prior
from bayesembed.models.networks.communities.problem import MOST_BLOCKS
from bayesembed.numerics.arrays import Floats

_NEGLIGIBLE = 40  # nats


def log_prior_of_count(prior: Prior | None) -> Floats:
    """Of 1, 2, 3, ... blocks. None stands for a Poisson of mean 1."""
    counts = np.arange(1, MOST_BLOCKS + 1)
    logs = -gammaln(counts + 1)
    if prior is not None:
        with placement.on(double=True):
            allowed = np.broadcast_to(prior.support(counts), counts.shape)
            logs = np.where(allowed, prior.log_prob(np.where(allowed, counts, counts[allowed.argmax()])), -np.inf)
        if not np.isfinite(logs).any():
            raise ValueError(f"The prior of `blocks` must allow some number from 1 to {MOST_BLOCKS:,}.")
    return logs - logsumexp(logs)


def partition_prior(blocks: int | Floats, mode_sizes: list[int]) -> Floats:
    """By its number of blocks, the log prior of a partition, less the log factorials of their sizes in each mode.

    It sums over the blocks that are empty, and over all blocks' labels and shares (Miller and Harrison, 2018).
    """
    logs = np.r_[np.full(blocks - 1, -np.inf), 0] if isinstance(blocks, int) else blocks
    counts = np.arange(1, len(logs) + 1)
    logs = logs + gammaln(counts + 1) + sum(gammaln(counts) - gammaln(counts + size) for size in mode_sizes)
    prior = np.full(MOST_BLOCKS + 2, -np.inf)
    for empty in range(len(logs)):
        sums, terms = prior[1 : 1 + len(logs) - empty], logs[empty:] - math.lgamma(empty + 1)
        if np.all(terms < sums - _NEGLIGIBLE):
            break
        np.logaddexp(sums, terms, out=sums)
    return prior
