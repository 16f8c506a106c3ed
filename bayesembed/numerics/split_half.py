"""From estimates of vectors on all the data and on two halves, Gaussians for the true vectors.

An estimate is taken to be a multiple of the truth, plus noise. The halves' agreement gives the share of signal, or
reliability, for each amount of evidence and each axis. The maths is in inference/halves.md.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import ndtri

from bayesembed.numerics.arrays import Floats, Singles, spaced
from bayesembed.numerics.compiling import kernel
from bayesembed.numerics.spectral import directions_of

_FOLDS = 4
_BINS, _DEGREE, _ROUNDS = 40, 3, 20  # of a smooth surface
_PROBES, _CANDIDATES, _DRAWS = 250, 20_000, 39  # of a trial. The second lowest and highest draws hold 36 in 40
_SKEW_ROWS, _DOUBT_BY_SKEW, _MOST_DOUBT = 1000, 3, 0.8
_POOL = 2**16
_TINY = 1e-20


class Gaussians(NamedTuple):
    """A draw of a row is `mean * gain + sd * noise`. The gain's log is normal, with the sd `doubt`."""

    mean: Singles
    sd: Singles
    doubt: float = 0.0

    def draw(self, seeds: NDArray[np.integer], rows: NDArray[np.integer] | list[int], keys: ArrayLike) -> Singles:
        """By seed, row and coordinate. The noise depends only on the seed and on the row's key."""
        drawn = np.empty((len(seeds), len(rows), self.mean.shape[1]), np.float32)
        numbers = (np.array(each, np.uint64) for each in (seeds, rows, keys))
        _draw(self.mean, self.sd, float(self.doubt), *numbers, *_pools(self.mean.shape[1]), drawn)
        return drawn

    def for_new(self, estimates: Singles, fitted: Singles, like: NDArray[np.integer], known: float = 1) -> "Gaussians":
        """For new estimates, which are `known` times as reliable as the rows `like` of the `fitted` ones."""
        old, mean, variance = fitted[like], self.mean[like], (self.sd[like] ** 2).mean(axis=0)
        known = known if variance.any() else 1
        gain = np.sqrt(known) * (mean * old).sum(axis=0) / ((old**2).sum(axis=0) + _TINY)
        sd = np.sqrt(variance + (1 - known) * (mean**2).mean(axis=0))
        return Gaussians((gain * estimates).astype(np.float32), np.tile(sd, (len(estimates), 1)), self.doubt)


def gaussians(
    whole: Singles, halves: list[Singles], evidence: NDArray[Any], weights: Floats
) -> tuple[Gaussians, Floats]:
    """The Gaussians, and in trials of one half's on the other half's cosines, the share that each trial's cover.

    `whole` must be centred and on its principal axes under the `weights`.
    """
    first, second = (_turned(half, whole, weights) for half in halves)
    shape = weights @ whole**2 + _TINY
    first, second = (x * np.float32(np.sqrt(shape.sum() / (weights @ x**2 + _TINY).sum())) for x in (first, second))
    sums, gaps, size = (_surface(x**2, evidence, shape) for x in (first + second, first - second, whole))
    signal, noise = (sums - gaps).clip(0), gaps * _own_noise((first - second) ** 2 / gaps)

    of_half, doubt = signal / (signal + 2 * noise), _doubt(whole)
    spread = np.sqrt((1 - of_half**2) * (signal + 2 * noise) / 4)
    trials = [_covered(Gaussians(of_half * a, spread, doubt), b) for a, b in ((first, second), (second, first))]

    # Twice the data have half the noise, as Spearman and Brown found.
    mean = whole * np.sqrt(signal * (signal + gaps)) / (signal + noise)
    return Gaussians(mean, np.sqrt(size * noise / (signal + noise)), doubt), np.concatenate(trials)


def _doubt(vectors: Singles) -> float:
    """A multiple of the skewness of cosines, which is zero for Gaussian vectors.

    Where vectors lie in clusters, a seeming neighbour is either much nearer than a Gaussian says, or much further.
    """
    directions = directions_of(spaced(vectors, _SKEW_ROWS))
    cosines = (directions @ directions.T)[np.triu_indices(len(directions), 1)].astype(float)
    cosines -= cosines.mean()
    return float(np.clip(_DOUBT_BY_SKEW * np.mean(cosines**3) / (cosines.var() ** 1.5 + _TINY), 0, _MOST_DOUBT))


def _turned(half: Singles, whole: Singles, weights: Floats) -> Singles:
    """Each row is turned as the other rows suggest. A rotation fitted to the row itself would match noise to noise."""
    folds = [slice(first, None, _FOLDS) for first in range(_FOLDS)]
    products = [(half[fold].T * weights[fold].astype(np.float32)) @ whole[fold] for fold in folds]
    turned = np.empty_like(half)
    for fold, own in zip(folds, products, strict=True):
        left, _, right = np.linalg.svd(np.sum(products, axis=0) - own)
        turned[fold] = half[fold] @ (left @ right)
    return turned


def _surface(squares: Singles, evidence: NDArray[Any], shape: Floats) -> Singles:
    """Their expected values: a gamma regression on polynomials in the logs of a row's evidence and an axis's size."""
    by_row, by_axis = (_spanning(np.log(x)) for x in (evidence.clip(0.5), shape.clip(1e-6 * shape.max())))
    _, _, bins, counts = np.unique_all(np.round(by_row * _BINS / 2))
    averaging = sparse.csr_array((1 / counts[bins].astype(np.float32), (bins, np.arange(len(bins)))))
    rows, axes = legvander(by_row, min(_DEGREE, len(counts) // 3)), legvander(by_axis, min(_DEGREE, len(shape) // 3))
    binned, means = averaging @ rows, (averaging @ squares).astype(float)
    design, roots, means = np.kron(binned, axes), np.sqrt(counts).repeat(len(shape)), means.ravel() + _TINY
    solve = np.linalg.pinv(design * roots[:, None]) * roots
    coefficients = solve @ np.log(means)
    for _ in range(_ROUNDS):
        coefficients += solve @ (means / np.exp(design @ coefficients) - 1).clip(max=1)
    logs = (rows @ coefficients.reshape(rows.shape[1], -1)).astype(np.float32) @ axes.T.astype(np.float32)
    return np.exp(logs.clip(np.log(means.max() * 1e-9), np.log(means.max()) + 1))


def _spanning(values: Floats) -> Floats:
    return 2 * (values - values.min()) / (np.ptp(values) + 1e-9) - 1


def _own_noise(ratios: NDArray[Any]) -> NDArray[Any]:
    """A factor for each row. Its mean ratio counts as far as those vary more than chi-squares would."""
    own = ratios.mean(axis=1, keepdims=True)
    return (1 + max(1 - 2 / ratios.shape[1] / (float(own.var()) + _TINY), 0) * (own - 1)).clip(1e-3)


def _covered(predicted: Gaussians, other: Singles) -> Floats:
    """Whether 90% intervals hold the other's cosines, of some rows with their nearest neighbours and with others."""
    candidates = spaced(np.arange(len(other)), _CANDIDATES)
    mean, sd = predicted.mean[candidates], predicted.sd[candidates]
    expected = mean / np.sqrt((mean**2 + sd**2).sum(axis=1, keepdims=True))
    probes = spaced(np.arange(len(candidates)), _PROBES)
    closeness = expected[probes] @ expected.T
    closeness[np.arange(len(probes)), probes] = -np.inf
    pairs = candidates[np.array([np.tile(probes, 2), np.r_[closeness.argmax(axis=1), np.roll(probes, 1)]])]
    drawn = np.vecdot(*(directions_of(predicted.draw(np.arange(_DRAWS), rows, rows)) for rows in pairs))
    (lower, upper), actual = np.sort(drawn, axis=0)[[1, -2]], np.vecdot(*directions_of(other[pairs]))
    return ((lower <= actual) & (actual <= upper)).astype(float)


@cache
def _pools(dim: int) -> tuple[Singles, Singles]:
    """Normal numbers and signs. NumPy's old generator never changes, so a saved fit keeps its draws."""
    rng, size = np.random.RandomState(0), _POOL + dim
    normals = ndtri((rng.permutation(size + 1) + 0.5) / (size + 1))
    return normals.astype(np.float32), rng.choice(np.array([-1, 1], np.float32), size)


@kernel
def _draw(
    mean: Singles,
    sd: Singles,
    doubt: float,
    seeds: NDArray[np.uint64],
    rows: NDArray[np.uint64],
    keys: NDArray[np.uint64],
    normals: Singles,
    signs: Singles,
    drawn: Singles,
) -> None:
    """Noise is a stretch of each pool, multiplied. That is quick, and two rows that share one are not correlated."""
    for place, row in enumerate(rows):
        centre, spread = mean[row], sd[row]
        for draw, seed in enumerate(seeds):
            code = seed * np.uint64(0x9E3779B97F4A7C15) + keys[place]
            for shift, multiplier in ((30, np.uint64(0xBF58476D1CE4E5B9)), (27, np.uint64(0x94D049BB133111EB))):
                code = (code ^ code >> np.uint64(shift)) * multiplier
            noise, sign = normals[code >> np.uint64(48) :], signs[code >> np.uint64(32) & np.uint64(_POOL - 1) :]
            gain, out = np.float32(np.exp(doubt * noise[len(centre)])), drawn[draw, place]
            for axis in range(len(centre)):
                out[axis] = centre[axis] * gain + spread[axis] * noise[axis] * sign[axis]
