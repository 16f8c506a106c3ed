"""The maximum mean discrepancy of two samples, and a permutation test of it across length scales.

Rows are taken in consecutive groups, which begin at `starts`. A few hundred random groups vary as their rows do, so no
matrix need grow with the samples.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.kernels import gaussian_kernel, row_blocks

Ints = NDArray[np.intp]

_EXACT_ROWS_PER_LANDMARK, _TEST_LANDMARKS = 8, 500
_USUAL_GROUPS, _FEWEST_GROUPS, _MOST_GROUPS = 250, 50, 1400  # in all, of the smaller sample, and of the larger
_FEWEST_NEIGHBOURS = 1.0  # of a row, on average, for a scale to be worth testing
_JITTER, _TIE = 1e-6, 1e-9


class Outcome(NamedTuple):
    p_value: float
    evidence: dict[float, float]  # by scale: about the log of its weight over its own p-value


def group_means(points: Floats, starts: Ints, queries: Floats, scale: float) -> Floats:
    """Each group's embedding, by query and group."""
    means, sizes = np.empty((len(queries), len(starts))), np.diff(starts, append=len(points))
    for rows in row_blocks(len(queries), len(points)):
        kernel = gaussian_kernel(queries[rows], points, scale)
        means[rows] = kernel if len(starts) == len(points) else np.add.reduceat(kernel, starts, axis=1) / sizes
    return means


def group_gram(points: Floats, starts: Ints, scale: float, n_landmarks: int) -> Floats:
    """The inner products of the groups' embeddings. Those of many rows are first projected on random landmarks."""
    if len(points) <= _EXACT_ROWS_PER_LANDMARK * n_landmarks:
        sums = np.add.reduceat(group_means(points, starts, points, scale), starts)
        return sums / np.diff(starts, append=len(points))[:, None]
    landmarks = np.random.default_rng(0).choice(points, n_landmarks, replace=False)
    means = group_means(points, starts, landmarks, scale)
    among_landmarks = gaussian_kernel(landmarks, landmarks, scale) + _JITTER * np.eye(n_landmarks)
    return means.T @ np.linalg.solve(among_landmarks, means)


def unbiased_squares(gram: Floats, in_first: Floats) -> Floats:
    """The unbiased estimate of MMD² for each row of `in_first`, which holds 1 for the groups of the first sample."""
    others = gram - np.diag(gram.diagonal())
    m = in_first[0].sum()
    n = len(gram) - m
    within = np.einsum("pg,pg->p", in_first @ others, in_first)
    between = in_first @ others.sum(axis=1) - within
    return within / (m * (m - 1)) + (others.sum() - within - 2 * between) / (n * (n - 1)) - 2 * between / (m * n)


def mmd_draws(gram: Floats, spreads: Floats, shares: Floats, errors: Floats) -> Floats:
    """Draws of the MMD, from draws of the `errors` in the groups' signed `shares`. `spreads` are the groups' variances.

    The norm of a drawn witness would count the noise twice, and never reach zero. But the unbiased estimate is
    `mmd² + 2 mmd along + noise`, where `along` is the error along the witness and `noise` the error's own square. The
    chance that the MMD is at most t is taken as that of such an estimate from t reaching the observed one.
    """
    noise = np.einsum("dg,dg->d", errors @ gram, errors) - errors**2 @ spreads
    square, along = shares @ gram @ shares, errors @ (gram @ shares)
    # An estimate below the typical noise says no more than that the MMD is small.
    estimate = max(square - shares**2 @ spreads, np.median(noise))
    # The observed witness is part noise. That is taken out of its direction, unless little else is left.
    signal = 1 - noise.var() / 2 / max(along.var(), _TIE**2)
    along *= np.sqrt(max(signal / max(estimate, noise.std(), _TIE), 1 / max(float(square), _TIE)))

    root = np.sqrt((along**2 + estimate - noise - _TIE**1.5).clip(0))
    low, high = np.sort(-along - root), -along + root  # between these, a draw falls short of the observed estimate
    steps = np.r_[0, np.sort(high).clip(0)]
    reached = len(high) - low.searchsorted(steps, "right") + np.sort(high).searchsorted(steps, "right")
    ranks = high.argsort().argsort() + 1
    return steps[np.maximum.accumulate(reached).searchsorted(ranks)].clip(max=np.sqrt(2))


def permutation_test(x: Floats, y: Floats, weights: dict[float, float], permutations: int) -> Outcome:
    """Test at the weighted scales at once, which come largest first.

    The evidence of all scales is pooled alike for the true labels and each permutation, so the level is exact.
    """
    rng = np.random.default_rng(0)
    size = max(min((len(x) + len(y)) // _USUAL_GROUPS, min(len(x), len(y)) // _FEWEST_GROUPS), 1)
    counts = [min(len(sample) // size, _MOST_GROUPS) for sample in (x, y)]
    points = np.vstack([rng.permutation(z)[: count * size] for z, count in zip((x, y), counts, strict=True)])
    in_first = np.tile(np.repeat([1.0, 0.0], counts), (permutations + 1, 1))
    rng.permuted(in_first[1:], axis=1, out=in_first[1:])

    evidence: dict[float, Floats] = {}
    for scale, weight in weights.items():
        gram = group_gram(points, np.arange(0, len(points), size), scale, _TEST_LANDMARKS)
        if evidence and (gram.sum() - gram.trace()) / len(gram) * size < _FEWEST_NEIGHBOURS:
            break
        evidence[scale] = np.log(weight) + _surprise(unbiased_squares(gram, in_first))
    pooled = logsumexp(list(evidence.values()), axis=0)
    p_value = np.mean(pooled >= pooled[0] - 1e-4)  # ties count against a difference, whatever the rounding
    return Outcome(float(p_value), {scale: float(each[0]) for scale, each in evidence.items()})


def _surprise(statistics: Floats) -> Floats:
    """About minus the log of the p-value. The tail is close to exponential, so a line carries on past the last rank."""
    low, tenth, hundredth = np.quantile(statistics, [0.01, 0.9, 0.99])
    decade = max(hundredth - tenth, (hundredth - low) / 16, _TIE)  # ties can make the quantiles meet
    return np.log(10) * (1 + (statistics - tenth) / decade)
